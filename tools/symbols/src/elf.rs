// SPDX-License-Identifier: MIT OR Apache-2.0

//! One ELF file: its bytes, and what its headers say whatever its word size.

mod build_id;
mod compression;
mod layout;
mod plt;
mod sectionless;
mod storage;
mod symbols;

use std::borrow::Cow;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

pub(crate) use layout::Segment;
pub(crate) use plt::Target;
pub(crate) use storage::open_regular;
pub(crate) use symbols::{Binding, Symbol};

use crate::intervals::span;
use storage::Storage;

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Damage {
    #[error("not an ELF program or library")]
    Foreign,
    #[error("{0}")]
    Malformed(&'static str),
    #[error(transparent)]
    Elf(#[from] object::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

const CUT: Damage = Damage::Malformed("a section lies past the end of the file");

#[derive(Clone, Debug, Default)]
pub(crate) struct Section {
    name: Vec<u8>,
    kind: elf::SectionType,
    flags: elf::SectionFlags,
    pub address: u64,
    offset: u64,
    size: u64,
    link: usize,
}

/// A little-endian ELF program, library or debug file.
pub(crate) struct Elf {
    /// Where it came from, for messages.
    pub path: PathBuf,
    bytes: Storage,
    pub headers: Headers,
}

#[derive(Default)]
pub(crate) struct Headers {
    is_64: bool,
    pub machine: u16,
    pub entry: u64,
    pub build_id: Vec<u8>,
    programs: Vec<layout::Program>,
    sections: Vec<Section>,
    /// Set if only part of the file can be used.
    pub damage: Option<Damage>,
}

impl Elf {
    pub(crate) fn open(path: &Path) -> Result<Self, Damage> {
        let file = open_regular(path)?;
        let mut magic = [0; 4];
        if file.read_exact_at(&mut magic, 0).is_err() || magic != elf::ELFMAG {
            return Err(Damage::Foreign);
        }
        Self::parse(path, Storage::map(&file)?)
    }

    pub(crate) fn new(path: &Path, bytes: Vec<u8>) -> Result<Self, Damage> {
        Self::parse(path, Storage::Owned(bytes))
    }

    fn parse(path: &Path, bytes: Storage) -> Result<Self, Damage> {
        let headers = match &*bytes {
            all @ [0x7f, b'E', b'L', b'F', 1, ..] => Headers::parse::<FileHeader32<LE>>(all)?,
            all @ [0x7f, b'E', b'L', b'F', ..] => Headers::parse::<FileHeader64<LE>>(all)?,
            _ => return Err(Damage::Foreign),
        };
        let mut elf = Self {
            path: path.into(),
            bytes,
            headers,
        };
        if elf.headers.sections.is_empty() {
            elf.headers.sections = sectionless::sections(&elf);
        }
        Ok(elf)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Lets go of the pages that have been read so far.
    pub(crate) fn release(&self) {
        self.bytes.release();
    }

    pub(crate) fn size(&self) -> u64 {
        self.bytes().len() as u64
    }

    /// The section of this name, unless it is only a placeholder.
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        let mut all = self.headers.sections.iter();
        all.find(|each| each.name == name.as_bytes() && each.is_present())
    }

    fn raw(&self, section: &Section) -> Result<&[u8], Damage> {
        slice(self.bytes(), span(section.offset, section.size)).ok_or(CUT)
    }

    /// The address and bytes of a section that is loaded, and so never compressed.
    pub(crate) fn loaded(&self, name: &str) -> Option<crate::unwind::Section<'_>> {
        let section = self.section(name)?;
        Some(crate::unwind::Section {
            address: section.address,
            bytes: self.raw(section).ok()?,
        })
    }

    /// The contents of `.debug_<suffix>`, which are empty if there is no such section.
    pub(crate) fn debug_section(&self, suffix: &str) -> Result<Cow<'_, [u8]>, Damage> {
        if let Some(section) = self.section(&format!(".debug_{suffix}")) {
            let bytes = self.raw(section)?;
            if !section.flags.contains(elf::SHF_COMPRESSED) {
                return Ok(bytes.into());
            }
            return Ok(compression::standard(bytes, self.headers.is_64)?.into());
        }
        match self.section(&format!(".zdebug_{suffix}")) {
            Some(section) => Ok(compression::gnu(self.raw(section)?)?.into()),
            None => Ok(Cow::default()),
        }
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section(".debug_info").is_some() || self.section(".zdebug_info").is_some()
    }

    /// Whether it names its private functions too.
    pub(crate) fn has_symbol_table(&self) -> bool {
        self.section(".symtab").is_some()
    }

    /// The name and checksum of its debug file.
    pub(crate) fn debug_link(&self) -> Option<(&[u8], u32)> {
        let (name, rest) = self.link(".gnu_debuglink")?;
        Some((name, u32::from_le_bytes(*rest.last_chunk()?)))
    }

    /// The path and build ID of the file into which `dwz` moved shared DWARF.
    pub(crate) fn supplement_link(&self) -> Option<(&[u8], &[u8])> {
        self.link(".gnu_debugaltlink")
    }

    fn link(&self, section: &str) -> Option<(&[u8], &[u8])> {
        let bytes = self.loaded(section)?.bytes;
        let end = memchr::memchr(0, bytes)?;
        Some((&bytes[..end], &bytes[end + 1..]))
    }

    /// The compressed symbol table that some distributions leave in a stripped file.
    pub(crate) fn mini_debug_info(&self) -> Result<Option<Self>, Damage> {
        let inner = |section| Self::new(&self.path, compression::xz(self.raw(section)?)?);
        self.section(".gnu_debugdata").map(inner).transpose()
    }
}

impl Section {
    fn is_present(&self) -> bool {
        self.kind != elf::SHT_NOBITS && self.kind != elf::SHT_NULL && self.size > 0
    }

    fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }
}

impl Headers {
    fn parse<H: FileHeader<Endian = LE>>(bytes: &[u8]) -> Result<Self, Damage> {
        let header = H::parse(bytes)?;
        header.endian()?;
        let programs = header.program_headers(LE, bytes)?;
        let mut this = Self {
            is_64: header.is_type_64(),
            machine: header.e_machine(LE).0,
            entry: header.e_entry(LE).into(),
            programs: programs.iter().map(layout::Program::new).collect(),
            ..Self::default()
        };
        if let Err(damage) = this.parse_sections(header, bytes) {
            this.damage = Some(damage);
        }
        if this.build_id.is_empty() {
            let notes = || programs.iter().filter_map(|it| it.notes(LE, bytes).ok()?);
            this.build_id = notes()
                .find_map(build_id::find_gnu_build_id)
                .or_else(|| notes().find_map(build_id::find_go_content_hash))
                .unwrap_or_default();
        }
        Ok(this)
    }

    fn parse_sections<H: FileHeader<Endian = LE>>(
        &mut self,
        header: &H,
        bytes: &[u8],
    ) -> Result<(), Damage> {
        const MAX_NAME: usize = 32;
        let table = header.sections(LE, bytes)?;
        let mut notes = table.iter().filter_map(|it| it.notes(LE, bytes).ok()?);
        self.build_id = notes
            .find_map(build_id::find_gnu_build_id)
            .unwrap_or_default();
        let convert = |section: &H::SectionHeader| {
            let name = table.section_name(LE, section)?;
            Ok(Section {
                name: name[..name.len().min(MAX_NAME)].into(),
                kind: section.sh_type(LE),
                flags: section.sh_flags(LE),
                address: section.sh_addr(LE).into(),
                offset: section.sh_offset(LE).into(),
                size: section.sh_size(LE).into(),
                link: section.sh_link(LE) as usize,
            })
        };
        self.sections = table.iter().map(convert).collect::<Result<_, Damage>>()?;
        let is_cut = |it: &Section| slice(bytes, span(it.offset, it.size)).is_none();
        if self.sections.iter().any(|it| it.is_present() && is_cut(it)) {
            return Err(CUT);
        }
        Ok(())
    }
}

pub(crate) fn slice(bytes: &[u8], range: Range<u64>) -> Option<&[u8]> {
    bytes.get(range.start.try_into().ok()?..range.end.try_into().ok()?)
}

/// As many whole `T` as `bytes` hold.
fn array<T: object::Pod>(bytes: &[u8]) -> &[T] {
    let whole = object::pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>());
    whole.map(|(items, _)| items).unwrap_or_default()
}
