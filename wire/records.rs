// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Declares each record once, so that its writer and its reader cannot disagree.

use super::bytes::{Malformed, Reader, Writer};

/// How a field of a record travels.
pub(super) trait Field<'a>: Sized {
    fn write(&self, out: &mut Writer<'_>);
    fn read(fields: &mut Reader<'a>) -> Result<Self, Malformed>;
}

macro_rules! number_fields {
    ($($number:ty),*) => {$(
        impl Field<'_> for $number {
            fn write(&self, out: &mut Writer<'_>) {
                out.number((*self).into());
            }

            fn read(fields: &mut Reader<'_>) -> Result<Self, Malformed> {
                fields.small()
            }
        }
    )*};
}

number_fields!(u8, u16, u32, u64);

impl<'a> Field<'a> for &'a [u8] {
    fn write(&self, out: &mut Writer<'_>) {
        out.string(self);
    }

    fn read(fields: &mut Reader<'a>) -> Result<Self, Malformed> {
        fields.string()
    }
}

/// Declares an enum of records. Its user imports [`Field`] and the types of `bytes`.
macro_rules! records {
    ($(#[$any_doc:meta])* $any:ident: $(
        $(#[$doc:meta])*
        $kind:literal => $name:ident $(<$life:lifetime>)? {
            $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
        }
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $name $(<$life>)? {
                $($(#[$field_doc])* pub $field: $type,)*
            }
        )*

        $(#[$any_doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $any<'a> {
            $($(#[$doc])* $name($name $(<$life>)?),)*
        }

        impl<'a> $any<'a> {
            /// Writes the record.
            pub fn write(&self, out: &mut Writer<'_>) {
                match self {
                    $(Self::$name(record) => out.record($kind, |out| {
                        $(record.$field.write(out);)*
                    }),)*
                }
            }

            /// Reads the next record, passing over kinds that are not known.
            pub fn read(records: &mut Reader<'a>) -> Result<Option<Self>, Malformed> {
                while !records.is_empty() {
                    let kind = records.byte()?;
                    let mut fields = Reader::new(records.string()?);
                    return Ok(Some(match kind {
                        $($kind => Self::$name($name { $($field: Field::read(&mut fields)?,)* }),)*
                        _ => continue,
                    }));
                }
                Ok(None)
            }
        }
    };
}

pub(super) use records;
