// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A program or library that is only ever looked at: it has one of each kind of function.
 */
#include <stdio.h>
#include <string.h>

#ifndef VARIANT
#define VARIANT 3
#endif

volatile int sink;
int (*volatile hook)(int);

static inline __attribute__((always_inline)) void inner(void)
{
	sink = VARIANT; /* in inner */
}

static inline __attribute__((always_inline)) void outer(void)
{
	inner(); /* in outer */
}

__attribute__((noinline)) void host(void)
{
	outer(); /* in host */
}

int exported(int value)
{
	return value + 1;
}

static __attribute__((noinline)) int hidden(int value)
{
	while (value--)
		sink += value;
	return sink;
}

int __internal_name(int value)
{
	return value * 7;
}
int public_name(int value) __attribute__((weak, alias("__internal_name")));

int main(int count, char **words)
{
	hook = hidden;
	host();
	puts(words[0]);
	return strlen(words[count]);
}
