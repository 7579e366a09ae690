//! The `cl*` symbols, which the dynamic linker binds in place of the loader's.

use gputape_backend_opencl::api::{Id, Word};
use gputape_backend_opencl::capture::{self, route::Route};
use gputape_backend_opencl::{c_type, opencl_calls};

macro_rules! exports {
    (exported { $([$($slot:literal)?] $since:literal $op:ident $(($area:ident))?
        fn $name:ident($($param:ident: $role:ident $(($($detail:expr),*))?),*)
        -> $returns:ident $(($class:ident))?;)* } by_pointer $others:tt) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($param: c_type!($role)),*) -> c_type!($returns) {
            crate::attach();
            // SAFETY: these are the program's arguments.
            Word::from_word(unsafe { capture::intercept(Id::$name, Route::EXPORTS, &[$($param.into_word()),*]) })
        }
    )*};
}

opencl_calls!(exports);
