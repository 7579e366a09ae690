//! Expands the list of functions into [`Id`], [`TABLE`] and a typed call for each.

use super::schema::{BUFFER_REGION, IMAGE_DESC, IMAGE_FORMAT};
use super::updates::Changed;
use super::{Area, Arg, Callback, Class, Op, Param, Returns, Role, Signature, Word, label};

const MEM_FLAGS: &str = "cl_mem_flags";
const QUEUE_FLAGS: &str = "cl_command_queue_properties";
const MIGRATION_FLAGS: &str = "cl_mem_migration_flags";
const ERRORS: Callback = Callback::Errors;
const OBJECT: Callback = Callback::Object;
const EVENT: Callback = Callback::Event;
const SVM_FREE: Callback = Callback::SvmFree;

/// The C type of a parameter with this role, or of this kind of result.
#[macro_export]
macro_rules! c_type {
    (U32) => {
        u32
    };
    (Bool) => {
        u32
    };
    (Blocking) => {
        u32
    };
    (Info) => {
        u32
    };
    (I32) => {
        i32
    };
    (Enum) => {
        i32
    };
    (Status) => {
        i32
    };
    (U64) => {
        u64
    };
    (Flags) => {
        u64
    };
    // A caller ignores the result register of a `void` function.
    ($pointer_or_size:ident) => {
        usize
    };
}

macro_rules! role {
    (Enum, $set:expr) => { Role::Enum(label($set)) };
    (Flags, $set:expr) => { Role::Flags(label($set)) };
    (Struct, $name:expr, $size:expr) => { Role::Struct(label($name), $size) };
    ($role:ident $(, $($detail:expr),+)?) => { Role::$role $(($($detail),+))? };
}

macro_rules! signatures {
    (exported { $($exported:tt)* } by_pointer { $($by_pointer:tt)* }) => {
        signatures!(@all $($exported)* $($by_pointer)*);
        const EXPORTED: usize = signatures!(@count $($exported)*);
    };
    (@count $([$($slot:literal)?] $since:literal $op:ident $(($area:ident))? fn $name:ident $params:tt
        -> $returns:ident $(($class:ident))?;)*) => {
        [$(Id::$name),*].len()
    };
    (@all $([$($slot:literal)?] $since:literal $op:ident $(($area:ident))?
        fn $name:ident($($param:ident: $role:ident $(($($detail:expr),*))?),*)
        -> $returns:ident $(($class:ident))?;)*) => {
        /// A function's index in [`TABLE`]. It is not on the tape, which names its functions.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Id { $($name),* }

        pub const COUNT: usize = [$(Id::$name),*].len();

        #[allow(non_camel_case_types, non_upper_case_globals, unused)]
        pub static TABLE: [Signature; COUNT] = [$(Signature {
            id: Id::$name,
            name: before_underscore(stringify!($name)),
            slot: [$($slot)?].first().copied(),
            since: $since,
            exported: (Id::$name as usize) < EXPORTED,
            op: Op::$op $((Area::$area))?,
            params: {
                use Class::*;
                // Lets a role name another parameter.
                enum Position { $($param),* }
                $(const $param: Arg = Arg(Position::$param as u8);)*
                &[$(Param { name: label(stringify!($param)), role: role!($role $($(, $detail)*)?) }),*]
            },
            returns: Returns::$returns $((Class::$class))?,
            invoke: |address, words| {
                type Function = unsafe extern "C" fn($(c_type!($role)),*) -> c_type!($returns);
                let mut words = words.iter().copied();
                $(let $param = Word::from_word(words.next().unwrap_or(0));)*
                // SAFETY: `invoke` is unsafe: its caller vouches for the address and the arguments.
                unsafe { core::mem::transmute::<usize, Function>(address)($($param),*).into_word() }
            },
        }),*];
    };
}

crate::opencl_calls!(signatures);

/// No function has more parameters.
pub const MAX_PARAMS: usize = 17;

const fn before_underscore(name: &str) -> &str {
    let mut len = 0;
    while len < name.len() && name.as_bytes()[len] != b'_' {
        len += 1;
    }
    name.split_at(len).0
}

impl Id {
    #[inline]
    pub fn signature(self) -> &'static Signature {
        &TABLE[self as usize]
    }
}

/// The signatures that a function of this name has had, newest first.
pub fn named(name: &[u8]) -> impl Iterator<Item = &'static Signature> {
    TABLE.iter().filter(move |signature| signature.name.as_bytes() == name)
}

#[test]
fn no_two_names_have_one_fingerprint() {
    let mut seen = std::collections::HashMap::new();
    for param in TABLE.iter().flat_map(|signature| signature.params) {
        let set = if let Role::Flags(set) = param.role { set } else { param.name };
        for name in [param.name, set] {
            assert_eq!(*seen.entry(super::signature::fingerprint(name)).or_insert(name), name);
        }
    }
}
