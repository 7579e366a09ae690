//! What only a run of the tape can show: its faults, its values by launch, and some launches' arguments.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use gputape_core::content::Hash;
use gputape_tape::Tape;
use serde::Serialize;

use super::card::Card;
use super::plot::{Bucket, buckets};
use crate::check;
use crate::inspect::{Error, Inspector, LaunchView, Type};
use crate::trial::{Court, Job};

/// How many launches are shown for their findings, and how many besides.
const MAX_FOUND: usize = 12;
const MAX_OTHERS: usize = 48;
/// The side of a picture of a launch that has a finding or was asked for, and of another.
const SIDES: [usize; 2] = [320, 128];
/// Once the cards of those other launches come to this many bytes, they have no more pictures.
const MAX_WEIGHT: usize = 1 << 20;

#[derive(Serialize)]
pub struct Inside {
    pub check: check::Report,
    values: Vec<Bucket>,
    launches: Vec<Shown>,
    cards: Vec<Card>,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    view: LaunchView,
    /// For each argument, the index of its card before the launch and after it.
    cards: Vec<Vec<usize>>,
}

impl Inside {
    /// `wanted` are launches whose arguments are to be shown, besides those of the check's findings.
    pub fn of(
        tape: &Rc<Tape>,
        job: &Job,
        element: Option<Type>,
        wanted: &[u64],
        court: &mut Court,
    ) -> Result<Inside, Error> {
        let mut inspector = Inspector::new(tape.clone(), job.clone())?;
        wanted.iter().try_for_each(|&number| inspector.launch(number).map(drop))?;
        let options = check::Options { element: element.map(Type::element), wants_points: true };
        let check = check::check(tape, job, options, court)?;
        let found = check.findings.iter().filter_map(|it| it.place.launch).take(MAX_FOUND);
        let chief = BTreeSet::from_iter(found.chain(wanted.iter().copied()));
        let (all, mut seen) = (inspector.launches(), HashSet::new());
        let others = all.iter().filter(|it| all.len() <= MAX_OTHERS || seen.insert(&it.kernel));
        let numbers =
            BTreeSet::from_iter(others.take(MAX_OTHERS).map(|it| it.number).chain(chief.clone()));
        let values = buckets(&check.points, |it| Bucket {
            launch: it.launch,
            range: it.range,
            nan: it.nan,
            inf: it.inf,
            ..Bucket::default()
        });
        let mut inside = Inside { check, values, launches: Vec::new(), cards: Vec::new() };
        let (mut known, mut weight) = (HashMap::new(), 0);
        for number in numbers {
            let mut view = match inspector.view(number, court) {
                // The check has said why.
                Err(Error::Stopped(_)) => break,
                view => view?,
            };
            view.take_bytes_as(element, &inspector.launch(number)?);
            let is_chief = chief.contains(&number);
            let mut cards = Vec::new();
            for arrays in view.args.iter_mut().map(|arg| std::mem::take(&mut arg.arrays)) {
                cards.push(Vec::from_iter(arrays.iter().map(|array| {
                    let key =
                        (Hash::of(&array.bytes), array.type_name(), array.shape.clone(), is_chief);
                    *known.entry(key).or_insert_with(|| {
                        let side = if is_chief || weight < MAX_WEIGHT {
                            SIDES[usize::from(!is_chief)]
                        } else {
                            0
                        };
                        let card = Card::of(array, side);
                        weight += if is_chief { 0 } else { card.weight() };
                        inside.cards.push(card);
                        inside.cards.len() - 1
                    })
                })));
            }
            let is_last = view.stopped.is_some();
            inside.launches.push(Shown { view, cards });
            if is_last {
                break;
            }
        }
        Ok(inside)
    }
}
