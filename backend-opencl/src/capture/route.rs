//! The ways between a program and its driver, and where each one leads.
//!
//! A process can hold several loaders at once, and one extension function can have an address for
//! each platform. So each function has one thunk for each route, and each route its own targets.

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

use gputape_core::builtin;
use gputape_runtime::{Thread, level};

use super::loader;
use super::thunks::thunk;
use crate::api::ask::Api;
use crate::api::table::COUNT;
use crate::api::{Id, Signature, TABLE};

pub(super) const ROUTES: usize = 6;

/// The routes for whole libraries and layers. The last route is for single functions, and so is
/// every route for a function that no library has.
const WHOLE: core::ops::Range<usize> = 1..ROUTES - 1;

/// The number of entries in `cl_icd_dispatch`.
const SLOTS: usize = 150;

static NEXT: [[AtomicUsize; COUNT]; ROUTES] =
    [const { [const { AtomicUsize::new(0) }; COUNT] }; ROUTES];
static OWNER: [AtomicUsize; ROUTES] = [const { AtomicUsize::new(0) }; ROUTES];
static IS_LAYER: [AtomicBool; ROUTES] = [const { AtomicBool::new(false) }; ROUTES];
static DISPATCH: [[AtomicUsize; SLOTS]; ROUTES] =
    [const { [const { AtomicUsize::new(0) }; SLOTS] }; ROUTES];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route(pub(super) u8);

impl Route {
    /// The symbols that the injected library exports.
    pub const EXPORTS: Route = Route(0);

    /// The real function.
    #[inline]
    pub(super) fn next(self, id: Id) -> Option<usize> {
        self.known_next(id).or_else(|| (self == Route::EXPORTS).then(|| link(id))?)
    }

    #[inline(always)]
    pub(super) fn known_next(self, id: Id) -> Option<usize> {
        Some(self.target(id).load(Acquire)).filter(|&next| next != 0)
    }

    #[inline]
    fn target(self, id: Id) -> &'static AtomicUsize {
        &NEXT[usize::from(self.0)][id as usize]
    }

    #[inline]
    pub(super) fn is_layer(self) -> bool {
        IS_LAYER[usize::from(self.0)].load(Relaxed)
    }

    fn all() -> impl DoubleEndedIterator<Item = Route> + ExactSizeIterator {
        (0..ROUTES as u8).map(Route)
    }

    /// The route that belongs to `owner`, or a free one.
    fn take(owner: usize) -> Option<Route> {
        let is_ours = |&index: &usize| {
            OWNER[index]
                .compare_exchange(0, owner, AcqRel, Acquire)
                .err()
                .is_none_or(|now| now == owner)
        };
        WHOLE.into_iter().find(is_ours).map(|index| Route(index as u8))
    }
}

/// The recorder's own calls. An object finds its driver through any loader.
impl Api for Route {
    unsafe fn call(&self, id: Id, args: &[u64]) -> Option<u64> {
        let whole = || Route::all().take(WHOLE.end).rev().find_map(|route| route.next(id));
        let next = self.next(id).or_else(whole)?;
        // SAFETY: `next` is that function, and the caller vouches for the arguments.
        Some(unsafe { (id.signature().invoke)(next, args) })
    }
}

#[cold]
fn link(id: Id) -> Option<usize> {
    let signature = Some(id.signature()).filter(|signature| signature.exported)?;
    // A direct path records any call whose target it knows. So if OpenCL is not recorded, targets are
    // kept in the next route, which has no other use then.
    let route = if level::records_opencl() { Route::EXPORTS } else { Route(WHOLE.start as u8) };
    let next = route.known_next(id).or_else(|| loader::hidden_by_export(signature.name))?;
    route.target(id).store(next, Release);
    Some(next)
}

/// The function in the table, if `name` is one that `dlsym` can find in an OpenCL library.
pub fn library_function(name: &CStr) -> Option<&'static Signature> {
    let name = Some(name.to_bytes()).filter(|name| name.starts_with(b"cl"))?;
    crate::api::table::named(name).next()
}

/// What to give a program that found `function` at `address`, in a library whose other functions
/// `find` gives.
pub fn wrap_library(
    function: &Signature,
    address: usize,
    find: &dyn Fn(&str) -> Option<usize>,
) -> usize {
    // A driver that a loader opens has only the few functions that the loader needs.
    let Some(owner) = find("clCreateContext").filter(|_| level::records_opencl()) else {
        return address;
    };
    if let Some(route) = Route::take(owner).filter(|_| function.slot.is_some()) {
        if route.next(Id::clGetPlatformIDs).is_none() {
            // In reverse, so that the one tested above is the last to appear.
            for signature in TABLE.iter().rev().filter(|signature| signature.slot.is_some()) {
                route.target(signature.id).store(find(signature.name).unwrap_or(0), Release);
            }
        }
        if route.next(function.id) == Some(address) {
            return thunk(function.id, route);
        }
    }
    super::extensions::wrap(function.name.as_bytes(), address)
}

/// A thunk that leads to `address`, unless this function has more addresses than routes.
pub(super) fn wrap_function(function: &Signature, address: usize) -> Option<usize> {
    let id = function.id;
    let known =
        Route::all().find(|route| !route.is_layer() && route.target(id).load(Acquire) == address);
    let free = || {
        let first = if function.slot.is_some() { WHOLE.end } else { WHOLE.start };
        let is_ours = |route: &Route| {
            route
                .target(id)
                .compare_exchange(0, address, AcqRel, Acquire)
                .err()
                .is_none_or(|now| now == address)
        };
        Route::all().skip(first).rev().find(is_ours)
    };
    known.or_else(free).map(|route| thunk(id, route))
}

/// The dispatch table of a layer in front of `target`. It is `None` if calls are to go straight there.
pub fn layer(target: &[usize]) -> Option<&'static [AtomicUsize]> {
    level::records_opencl().then_some(())?;
    let Some(route) = Route::take(target.as_ptr() as usize) else {
        let what = "calls that reach a further OpenCL loader only through its layers";
        Thread::current()?.note(builtin::UNRECORDED.id, &[what.into()]);
        return None;
    };
    IS_LAYER[usize::from(route.0)].store(true, Relaxed);
    let dispatch = &DISPATCH[usize::from(route.0)][..target.len().min(SLOTS)];
    for (entry, &next) in dispatch.iter().zip(target) {
        entry.store(next, Relaxed);
    }
    for signature in &TABLE {
        let slot = signature
            .slot
            .map(usize::from)
            .filter(|&slot| slot < dispatch.len() && target[slot] != 0);
        if let Some(slot) = slot {
            route.target(signature.id).store(target[slot], Release);
            dispatch[slot].store(thunk(signature.id, route), Release);
        }
    }
    Some(dispatch)
}
