//! A script's inputs and outputs: what the program uploaded, and what it read back.

use std::collections::HashMap;
use std::rc::Rc;

use super::element_of;
use super::{Access, Action, MemoryId, Place, Script};
use crate::model::Element;

#[derive(Clone)]
pub struct Port {
    /// An index into [`Script::steps`].
    pub step: usize,
    pub place: Place,
    pub element: Option<Element>,
    /// The first kernel to have an input, or the last that could have written an output, and the
    /// name of its parameter.
    pub kernel: Option<(Rc<str>, String)>,
    /// The same, as an index into [`Script::kernels`] and one of an argument.
    pub argument: Option<(usize, usize)>,
}

/// Each is numbered from 0, in the order of the script.
#[derive(Default)]
pub struct Ports {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// The uploads that [have no number](super::Rewrite::is_added).
    pub unlisted: Vec<Port>,
}

impl Ports {
    pub fn of(script: &Script) -> Ports {
        let mut ports = Ports::default();
        // For each root, the inputs that no kernel has had yet, and the last use that could write it.
        let (mut waiting, mut writers) = (HashMap::<MemoryId, Vec<usize>>::new(), HashMap::new());
        let describe = |port: &mut Port, kernel: usize, used: super::Use| {
            port.argument = used.argument.map(|index| (kernel, index));
            let kernel = &script.kernels[kernel];
            let parameter = used.argument.and_then(|index| kernel.parameters.get(index));
            port.kernel = Some((
                kernel.name.clone(),
                parameter.map_or(String::new(), |parameter| parameter.name.clone()),
            ));
            port.element = port.element.or(used.element);
        };
        for (index, step) in script.steps.iter().enumerate() {
            let port = |place: Place| Port {
                step: index,
                place,
                element: element_of(&script[place.memory], None),
                kernel: None,
                argument: None,
            };
            let is_forwarded = script.steps.get(index + 1).is_some_and(|next| {
                next.call == step.call && matches!(next.action, Action::Forward { .. })
            });
            match &step.action {
                Action::Write(place, _) | Action::Patch { place, contested: false, .. }
                    if !is_forwarded =>
                {
                    waiting.entry(script[place.memory].root).or_default().push(ports.inputs.len());
                    ports.inputs.push(port(*place));
                }
                Action::Read(read)
                    if !read.silent && (read.slot.is_none() || read.expected.is_some()) =>
                {
                    let mut port = port(read.place);
                    if let Some(&(kernel, used)) = writers.get(&script[read.place.memory].root) {
                        describe(&mut port, kernel, used);
                    }
                    ports.outputs.push(port);
                }
                Action::Launch(launch) => {
                    for &used in launch.uses.iter() {
                        let root = script[used.memory].root;
                        for input in waiting.remove(&root).unwrap_or_default() {
                            describe(&mut ports.inputs[input], launch.kernel, used);
                        }
                        if used.access == Access::Writes {
                            writers.insert(root, (launch.kernel, used));
                        }
                    }
                }
                // A copy passes on the kernel that wrote its source.
                Action::Command(_) => {
                    let (sources, targets): (Vec<_>, Vec<_>) =
                        step.uses().into_iter().partition(|used| used.access == Access::Reads);
                    let origin = sources
                        .first()
                        .and_then(|source| writers.get(&script[source.memory].root).copied());
                    writers.extend(
                        targets.first().map(|target| script[target.memory].root).zip(origin),
                    );
                }
                _ => {}
            }
        }
        let is_added = |port: &mut Port| {
            script.rewrites.get(&script.steps[port.step].call).is_some_and(|it| it.is_added)
        };
        ports.unlisted = ports.inputs.extract_if(.., is_added).collect();
        ports
    }
}
