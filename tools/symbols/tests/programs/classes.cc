// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A method of a template, with another inlined into it.
 */
volatile int sink;

namespace shop {
template <typename Item> struct Cart {
	__attribute__((always_inline)) static void weigh(Item)
	{
		sink = 3;
	}

	static long total(Item item);
};

template <typename Item> long Cart<Item>::total(Item item)
{
	weigh(item);
	return 0;
}

template struct Cart<int>;
} // namespace shop
