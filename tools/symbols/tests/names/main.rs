// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names in files that real compilers and linkers make here, judged against what binutils says.

mod binutils;
mod damage;
mod debuginfod;
mod finding;
mod fixture;
mod functions;
mod jit;
mod packing;
