// SPDX-License-Identifier: MIT OR Apache-2.0

// Runs 64 goroutines beside heap objects whose numbers are addresses of code that never runs. Prints
// the range of those numbers, and the nanoseconds that the goroutines took.
package main

import (
	"runtime"
	"unsafe"
)

const goroutineCount = 64

type account struct {
	number uintptr
	next   *account
}

var accounts *account

//go:linkname nanotime runtime.nanotime
func nanotime() int64

//go:noinline
func work(turnCount int) (sum int) {
	for turn := 0; turn < turnCount; turn++ {
		sum += turn ^ (sum >> 3)
	}
	return
}

//go:noinline
func neverCalled() {
	println(work(1), work(2), work(3), work(4), work(5), work(6), work(7), work(8))
	println(work(1), work(2), work(3), work(4), work(5), work(6), work(7), work(8))
}

//go:noinline
func serve(done chan bool) {
	for turn := 0; turn < 10; turn++ {
		work(50000)
		runtime.Gosched()
	}
	done <- true
}

func main() {
	const numberCount = 256
	function, done := neverCalled, make(chan bool)
	start := nanotime()
	for index := 0; index < goroutineCount; index++ {
		go serve(done)
		for count := 0; count < 16; count++ {
			accounts = &account{next: accounts}
		}
	}
	// No call is made meanwhile, so no number is left on a stack.
	first, offset := **(**uintptr)(unsafe.Pointer(&function)), uintptr(0)
	for account := accounts; account != nil; account = account.next {
		account.number = first + offset
		offset = (offset + 1) % numberCount
	}
	for index := 0; index < goroutineCount; index++ {
		<-done
	}
	println(first, first+numberCount, nanotime()-start)
}
