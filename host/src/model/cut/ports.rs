//! Gives a model's ports their names, types and shapes.

use gputape_engine::model::{About, Port, Slot};

use super::error::Cause;
use super::named::{Side, Target};
use super::wish::{Where, Wish};
use crate::model::manifest::MAX_AXES;
use crate::model::{describe, header};

/// A port that has no name yet, and its bytes in each frame.
pub struct Draft<T> {
    /// What the user can have called it. An input can be the value of several launches.
    pub targets: Vec<Target>,
    /// It would be a port had the user not named it.
    pub is_found: bool,
    /// It is numbered after the others: an argument, or a result that the program went on from.
    pub is_minor: bool,
    pub about: About,
    pub origin: String,
    pub slot: Slot,
    pub frames: Vec<T>,
}

/// Ports that are found are numbered, and keep their numbers whichever others the user adds or names.
pub fn name<T>(
    drafts: &mut [Draft<T>],
    wishes: &[(&Wish, Option<Target>)],
    side: Side,
) -> Result<Vec<Port>, Cause> {
    drafts.sort_by_key(|draft| (!draft.is_found, draft.is_minor));
    let prefix = if side == Side::Input { "in" } else { "out" };
    let port = |(index, draft): (usize, &Draft<T>)| {
        let About { size, element, ref shape, .. } = draft.about;
        Port {
            name: format!("{prefix}{index}"),
            bytes: size,
            element: element.filter(|it| size.is_multiple_of(it.size as u64)),
            shape: shape.clone(),
            slot: draft.slot.clone(),
            origin: draft.origin.clone(),
        }
    };
    let unnamed = Vec::from_iter(drafts.iter().enumerate().map(port));
    let (mut ports, mut named) = (unnamed.clone(), Vec::new());
    for &(wish, target) in wishes {
        let is_it = |(draft, port): (&Draft<T>, &Port)| match (&wish.place, target) {
            (Where::Port(name), _) => draft.is_found && port.name == *name,
            (_, target) => target.is_some_and(|target| draft.targets.contains(&target)),
        };
        let Some(index) = drafts.iter().zip(&unnamed).position(is_it) else {
            let found = unnamed.iter().zip(&*drafts).filter(|it| it.1.is_found);
            let found =
                Vec::from_iter(found.map(|(it, _)| format!("{} ({})", it.name, describe(it))));
            let found = if found.is_empty() { "none".into() } else { found.join(", ") };
            return Err(side.refuse(wish, format!("there is no such port; the step has {found}")));
        };
        if named.contains(&index) {
            return Err(side.refuse(wish, "that port has been named already"));
        }
        named.push(index);
        let applied = apply(wish, &ports[index], drafts[index].about.room);
        ports[index] = applied.map_err(|problem| side.refuse(wish, problem))?;
    }
    let is_taken = |wish: &&Wish| ports.iter().filter(|port| port.name == wish.name).count() > 1;
    match wishes.iter().map(|it| it.0).rfind(is_taken) {
        Some(wish) => Err(side.refuse(wish, "another port has that name")),
        None => Ok(ports),
    }
}

/// A port that has `room` takes the size of the shape that the user gives.
fn apply(wish: &Wish, port: &Port, room: Option<u64>) -> Result<Port, String> {
    let element = wish.element.or(port.element);
    let own_shape = port.shape.clone().filter(|_| element == port.element);
    let shape = wish.shape.clone().or(own_shape);
    let wished = Port { name: wish.name.clone(), element, shape, ..port.clone() };
    let made = header(&wished);
    let room = room.filter(|_| wish.shape.is_some());
    match element {
        None if wished.shape.is_some() => {
            Err("the recording does not show its type, so give that too, as in :float32:1x32"
                .into())
        }
        _ if made.shape.len() > MAX_AXES => Err(format!("a shape has at most {MAX_AXES} axes")),
        _ if let Some(room) = room => match made.size() {
            bytes if (1..=room).contains(&bytes) => Ok(Port { bytes, ..wished }),
            _ => Err(format!(
                "that does not fit the port, whose object has room for 1 to {room} bytes"
            )),
        },
        _ if made.size() != port.bytes || element.is_some_and(|it| it != made.element) => {
            Err(format!(
                "that does not fit the port, which is {}, of {} bytes",
                describe(port),
                port.bytes
            ))
        }
        _ => Ok(wished),
    }
}
