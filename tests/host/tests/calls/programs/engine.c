// SPDX-License-Identifier: MIT OR Apache-2.0
// Runs a script in Duktape, a JavaScript engine. Each run makes the same calls.
//
// Usage: engine ROUNDS
#include "common.h"
#include "duktape.h"

static const char script[] =
	"for (var round = 0; round < rounds; round++) {"
	"  var rows = [];"
	"  for (var i = 0; i < 50; i++) rows.push({ id: i * 7919 % 101, name: 'row ' + i.toString(16), at: i / 3 });"
	"  rows = JSON.parse(JSON.stringify(rows)).filter(function (row) { return row.id % 3; });"
	"  var text = rows.map(function (row) { return row.name.toUpperCase() + row.at.toFixed(2); }).join();"
	"  var words = text.replace(/[A-F]+(\\d)/g, '<$1>').split(',').reverse().slice(1).concat([parseInt('12')]);"
	"  var sum = new Function('list', 'var n = 0; for (var k in list) switch (typeof list[k]) {' +"
	"    'case \"string\": n += encodeURIComponent(list[k]).length; break; default: n++ } return n')(words);"
	"  var bytes = new Uint8Array(CBOR.encode(rows));"
	"  Object.keys(Object.freeze({ a: Math.max(sum, bytes[3]), b: Duktape.enc('base64', bytes) }));"
	"  var day = new Date(Date.UTC(2020, 1, round % 28)); day.setUTCHours(5); Date.parse(day.toISOString());"
	"  var shape = Object.create({ get side() { return 3; }, set side(n) {} }, { [Symbol('tag')]: { value: 1 } });"
	"  var spy = new Proxy(shape, { get: function (it, key) { return Reflect.get(it, key); } });"
	"  shape.side = spy.side << 2 ^ ~sum % 7; delete shape.none; 'side' in spy && shape instanceof Object;"
	"  var view = new DataView(new ArrayBuffer(16)); view.setFloat64(0, Math.pow(2, 0.5)); view.getInt16(2);"
	"  new TextDecoder().decode(new TextEncoder().encode(text).subarray(4)); CBOR.decode(bytes);"
	"  new Buffer('abc').fill(1).toString(); Duktape.dec('hex', 'c0de'); Duktape.dec('jx', Duktape.enc('jx', rows));"
	"  outer: do { try { with (shape) while (side) break outer; } finally { sum--; } } while (false);"
	"  (function () { return arguments[1]; }).bind(shape, 1).apply(null, [eval('sum > 1 ? `a` : 2'.replace(/`/g, '\"'))]);"
	"  words.splice(1, 2, 'x'); words.unshift(words.pop(), words.shift()); words.indexOf('x');"
	"  words.reduce(function (a, b) { return a + b; }).trim().substr(3, 9).match(/^(?:\\w|\\s){2,}?/i);"
	"  unescape(escape(text)).lastIndexOf('ROW'); String.fromCharCode(65).repeat(3).localeCompare('b');"
	"  new Error('made').toString(); Object.getOwnPropertyDescriptor(shape, 'side'); (1e21).toPrecision(3);"
	"}";

/* Duktape seeds its hashes with addresses, so these must not depend on who else calls malloc. */
static _Alignas(16) char heap[1 << 24];
static size_t used;
static void *spare[32];

UNCOUNTED static void *take(void *unused, size_t size)
{
	int order = 64 - __builtin_clzl(size + 31);
	char *block = spare[order];

	if (block) {
		spare[order] = *(void **)block;
		return block;
	}
	block = heap + used + 16;
	used += 1ul << order;
	assert(used <= sizeof heap);
	block[-1] = order;
	return block;
}

UNCOUNTED static void give(void *unused, void *block)
{
	if (block) {
		*(void **)block = spare[(int)((char *)block)[-1]];
		spare[(int)((char *)block)[-1]] = block;
	}
}

UNCOUNTED static void *resize(void *unused, void *old, size_t size)
{
	size_t room = old ? (1ul << ((char *)old)[-1]) - 16 : 0;
	void *block = take(NULL, size);

	if (old)
		memcpy(block, old, room < size ? room : size);
	give(NULL, old);
	return block;
}

int main(int count, char **words)
{
	duk_context *context = duk_create_heap(take, resize, give, NULL, NULL);

	duk_push_int(context, atoi(words[1]));
	duk_put_global_string(context, "rounds");
	duk_eval_string(context, script);
	duk_destroy_heap(context);
}
