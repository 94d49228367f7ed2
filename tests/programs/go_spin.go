// SPDX-License-Identifier: MIT OR Apache-2.0

// Spends about 150 million instructions in main.spin.
package main

var result uint64

//go:noinline
func spin(iterations uint64) (hash uint64) {
	for index := range iterations {
		hash = hash*31 + index
	}
	return hash
}

func main() {
	result = spin(30_000_000)
}
