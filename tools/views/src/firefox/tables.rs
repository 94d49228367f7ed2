// SPDX-License-Identifier: MIT OR Apache-2.0

//! The tables that all threads of a Firefox profile share: names, functions, frames and stacks.

use std::iter;

use rprof_analysis::Profile;
use rprof_analysis::profile::{Node, Object};
use rprof_analysis::table::Id;
use serde::Serialize;
use serde_json::{Value, json};

use crate::export::{is_truncated, visible};
use crate::folded::TRUNCATED;

/// The names and colours of frames' categories. The profiler needs a grey one.
pub(super) const CATEGORIES: [(&str, &str); 3] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange")];
/// The `type` of a resource that is a library.
const LIBRARY: u8 = 1;

/// Functions and frames have the profile's own indices, and the next is [`TRUNCATED`].
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Shared<'a> {
    string_array: Vec<&'a str>,
    stack_table: Stacks,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Default, Serialize)]
struct Stacks {
    frame: Vec<usize>,
    prefix: Vec<Option<usize>>,
    length: usize,
}

impl Stacks {
    fn push(&mut self, prefix: Option<usize>, frame: usize) -> usize {
        self.frame.push(frame);
        self.prefix.push(prefix);
        self.length += 1;
        self.length - 1
    }
}

/// The tables, and the stack of each of the profile's samples.
pub(super) fn shared(profile: &Profile) -> (Shared<'_>, Vec<usize>) {
    let functions = || profile.functions.iter().map(|(_, function)| function);
    let frames = || profile.frames.iter().map(|(_, frame)| frame);
    let objects = || profile.objects.iter().map(|(_, object)| object);
    let (funcs, rows, libs) = (functions().len() + 1, frames().len() + 1, objects().len());

    let names = functions().map(|function| visible(&function.name));
    let names = (names.chain([TRUNCATED])).chain(objects().map(|object| &*object.name));
    let resources = functions().map(|function| function.object.index() as i64);
    let categories =
        frames().map(|frame| category(&profile.objects[profile.functions[frame.function].object]));
    let rest = json!({
        "funcTable": {
            "length": funcs, "name": column(0..funcs), "resource": column(resources.chain([-1])),
            "isJS": same(false, funcs), "relevantForJS": same(false, funcs),
            "source": same((), funcs), "lineNumber": same((), funcs), "columnNumber": same((), funcs),
        },
        "frameTable": {
            "length": rows,
            "func": column(frames().map(|frame| frame.function.index()).chain([funcs - 1])),
            "inlineDepth": column(frames().map(|frame| u8::from(frame.inlined)).chain([0])),
            "category": column(categories.chain([0])), "subcategory": same(0, rows),
            "address": same(-1, rows), "nativeSymbol": same((), rows), "innerWindowID": same(0, rows),
            "line": same((), rows), "column": same((), rows),
        },
        "resourceTable": {
            "length": libs, "lib": column(0..libs), "name": column(funcs..funcs + libs),
            "type": same(LIBRARY, libs), "host": same((), libs),
        },
        "nativeSymbols": {"length": 0, "libIndex": [], "address": [], "name": [], "functionSize": []},
        "sources": {
            "length": 0, "id": [], "filename": [], "startLine": [], "startColumn": [], "sourceMapURL": [],
        },
    });
    let (stack_table, of_samples) = stacks(profile);
    let shared = Shared {
        string_array: names.collect(),
        stack_table,
        rest,
    };
    (shared, of_samples)
}

/// The files that resources refer to.
pub(super) fn libs(profile: &Profile) -> Value {
    column(profile.objects.iter().map(|(_, object)| {
        json!({
            "name": object.name, "path": object.path, "debugName": object.name,
            "debugPath": object.path, "breakpadId": "", "codeId": hex::encode(&object.build_id), "arch": null,
        })
    }))
}

fn stacks(profile: &Profile) -> (Stacks, Vec<usize>) {
    let mut stacks = Stacks::default();
    let roots = [None, Some(stacks.push(None, profile.frames.count()))];
    // A node has a row in the whole stacks that use it, and another in the truncated ones.
    let mut rows = vec![[None; 2]; profile.nodes.count()];
    let mut new: Vec<Id<Node>> = Vec::new();
    let of_samples = profile.samples.iter().map(|(sample, _)| {
        let kind = usize::from(is_truncated(sample));
        let nodes = iter::successors(Some(sample.stack), |&node| profile.nodes[node].caller);
        new.extend(nodes.take_while(|node| rows[node.index()][kind].is_none()));
        while let Some(node) = new.pop() {
            let Node { caller, frame } = profile.nodes[node];
            let prefix = caller.map_or(roots[kind], |caller| rows[caller.index()][kind]);
            rows[node.index()][kind] = Some(stacks.push(prefix, frame.index()));
        }
        rows[sample.stack.index()][kind].expect("it was just given a row")
    });
    let of_samples = of_samples.collect();
    (stacks, of_samples)
}

/// An index of [`CATEGORIES`].
fn category(object: &Object) -> u8 {
    match object.path.as_str() {
        "[unknown]" => 0,
        _ if object.is_kernel() => 2,
        _ => 1,
    }
}

fn column(values: impl Iterator<Item = impl Into<Value>>) -> Value {
    values.collect()
}

fn same(value: impl Into<Value>, length: usize) -> Value {
    column(iter::repeat_n(value.into(), length))
}
