// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the symbols that stand for code.

use object::LittleEndian as LE;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;

use super::{Damage, Elf, Section, array};

/// How public a symbol is, most public first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Global,
    Weak,
    Local,
}

/// A symbol whose name has not been read, since most never are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbol {
    pub start: u64,
    /// Zero if the assembler was not told.
    pub length: u64,
    /// The end of its section, if its table lists every function and so shows where the next starts.
    pub limit: Option<u64>,
    pub binding: Binding,
    /// It is the function that chooses among implementations of its name.
    pub is_resolver: bool,
    /// Where in the file its name is.
    pub name: usize,
}

impl Elf {
    /// Visits the code in `.symtab` and `.dynsym`.
    pub(crate) fn symbols(&self, mut visit: impl FnMut(Symbol)) -> Result<(), Damage> {
        let mut outcome = Ok(());
        for table in [".symtab", ".dynsym"]
            .map(|name| self.section(name))
            .into_iter()
            .flatten()
        {
            outcome = outcome.and(match self.headers.is_64 {
                true => self.visit::<Sym64<LE>>(table, &mut visit),
                false => self.visit::<Sym32<LE>>(table, &mut visit),
            });
        }
        outcome
    }

    fn visit<S: Sym<Endian = LE>>(
        &self,
        table: &Section,
        visit: &mut dyn FnMut(Symbol),
    ) -> Result<(), Damage> {
        // The lowest bit of a 32-bit ARM function's address says that it is Thumb code.
        let thumb = u64::from(self.headers.machine == elf::EM_ARM.0);
        let symbols = array::<S>(self.raw(table)?);
        let lists_all = table.kind == elf::SHT_SYMTAB
            && symbols
                .iter()
                .any(|it| it.is_local() && it.st_type() == elf::STT_FUNC);
        for symbol in symbols {
            let length = symbol.st_size(LE).into();
            let home = self
                .headers
                .sections
                .get(usize::from(symbol.st_shndx(LE).0));
            let home = home.filter(|section| section.is_code());
            let is_code = match symbol.st_type() {
                elf::STT_FUNC | elf::STT_GNU_IFUNC => !symbol.is_undefined(LE),
                // Assembly may declare no type. Its loops, and ARM's mapping symbols, are local.
                elf::STT_NOTYPE => {
                    home.is_some() && (length > 0 || lists_all && !symbol.is_local())
                }
                _ => false,
            };
            if is_code && symbol.st_name(LE) != 0 {
                visit(Symbol {
                    start: symbol.st_value(LE).into() & !thumb,
                    length,
                    limit: home
                        .filter(|_| lists_all)
                        .map(|it| it.address.saturating_add(it.size)),
                    binding: match symbol.st_bind() {
                        elf::STB_LOCAL => Binding::Local,
                        elf::STB_WEAK => Binding::Weak,
                        _ => Binding::Global,
                    },
                    is_resolver: symbol.st_type() == elf::STT_GNU_IFUNC,
                    name: self.name_offset(table, symbol.st_name(LE))?,
                });
            }
        }
        Ok(())
    }

    /// Where in the file a symbol of `table` has its name.
    pub(super) fn name_offset(&self, table: &Section, name: u32) -> Result<usize, Damage> {
        let strings = self.headers.sections.get(table.link);
        let strings = strings.filter(|it| it.kind == elf::SHT_STRTAB && u64::from(name) < it.size);
        let strings = strings.ok_or(Damage::Malformed("a symbol's name is out of bounds"))?;
        self.raw(strings)?;
        Ok(strings.offset as usize + name as usize)
    }

    /// The name at `offset`, without its version.
    pub(crate) fn name(&self, offset: usize) -> &[u8] {
        let bytes = self.bytes().get(offset..).unwrap_or_default();
        let name = &bytes[..memchr::memchr(0, bytes).unwrap_or(0)];
        let is_version = |byte: &u8| byte.is_ascii_alphanumeric() || b"@._".contains(byte);
        match memchr::memchr(b'@', name) {
            Some(at @ 1..) if name[at..].iter().all(is_version) => &name[..at],
            _ => name,
        }
    }
}
