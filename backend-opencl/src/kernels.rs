//! Tells kernels apart. A kernel is a program and a name, since programs can share names.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::api::Class;
use crate::model::{Call, Object, Recipe};

/// One kernel of one build of a program. It may have many kernel objects.
pub struct Identity {
    pub name: Rc<str>,
    /// The N of `program#N`, and of the first `kernel#N`.
    pub program: u64,
    pub object: Option<u64>,
    /// The source and options that it came from.
    pub recipe: Rc<Recipe>,
}

/// For each kernel, the shortest of `NAME`, `program#N:NAME` and `kernel#N` that tells it from the
/// others. If all the kernels of a name have the same source and options, they count as one.
pub fn labels(kernels: &[Identity]) -> Vec<String> {
    let are_alike = |group: &[usize]| {
        group.windows(2).all(|pair| kernels[pair[0]].recipe == kernels[pair[1]].recipe)
    };
    let mut labels: Vec<_> = kernels.iter().map(|kernel| kernel.name.to_string()).collect();
    let by_name = grouped(0..kernels.len(), |index| &kernels[index].name);
    for namesakes in by_name.filter(|group| !are_alike(group)) {
        // A program can be built again with other options.
        for builds in grouped(namesakes, |index| kernels[index].program) {
            let is_enough = are_alike(&builds);
            for index in builds {
                let Identity { name, program, object, .. } = &kernels[index];
                labels[index] = match object {
                    Some(object) if !is_enough => format!("kernel#{object}"),
                    _ => format!("program#{program}:{name}"),
                };
            }
        }
    }
    labels
}

fn grouped<K: Ord>(
    indices: impl IntoIterator<Item = usize>,
    key: impl Fn(usize) -> K,
) -> impl Iterator<Item = Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    indices.into_iter().for_each(|index| groups.entry(key(index)).or_default().push(index));
    groups.into_values()
}

/// The kernels that have been met on a tape so far.
#[derive(Default)]
pub struct Kernels {
    pub list: Vec<Identity>,
    /// By name, program and build.
    indices: HashMap<(Rc<str>, u64, *const Recipe), usize>,
}

impl Kernels {
    /// The place of a kernel object's kernel in the list. `None` if the tape lacks its program.
    pub fn index(&mut self, object: &Object) -> Option<usize> {
        let (name, owner) = (object.kernel()?.name(), object.owner(Class::Program)?);
        let (program, recipe) = (owner.name.id, owner.program()?.recipe.borrow().original());
        let key = (name.clone(), program, Rc::as_ptr(&recipe));
        Some(*self.indices.entry(key).or_insert_with(|| {
            self.list.push(Identity { name, program, object: Some(object.name.id), recipe });
            self.list.len() - 1
        }))
    }
}

impl Call {
    /// The kernel object of each launch that it puts on a queue.
    pub fn launched(&self) -> Vec<Rc<Object>> {
        let kernel = |call: &Call| call.launch.as_ref().and(call.first(Class::Kernel)).cloned();
        let own = kernel(self).filter(|_| !self.signature.is_deferred());
        own.into_iter().chain(self.deferred().iter().filter_map(|call| kernel(call))).collect()
    }
}
