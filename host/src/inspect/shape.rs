//! The shape of an array: an image's, one that fits a launch's grid, or the user's.

use std::str::FromStr;

use gputape_engine::work::{Launch, Value};
use gputape_tape::Shown;

/// A work-item may take up to this many vectors, as it does the channels of a pixel.
const MAX_PER_ITEM: u64 = 4;

/// Sides as a user writes them, with the slowest first. One may be left to follow from the rest.
#[derive(Clone, Debug)]
pub struct Shape(Vec<Option<u64>>);

#[derive(Debug, thiserror::Error)]
pub enum BadShape {
    #[error("write sides such as 480x640 or 3,224,224, rows first; one of them may be -1")]
    Syntax,
    #[error("the shape {given} does not fit its {count} elements; these do: {choices}")]
    Misfit { given: String, count: u64, choices: String },
    #[error("its {bytes} bytes are not a whole number of {name} values, which have {size} bytes")]
    Type { bytes: usize, name: String, size: usize },
    #[error("that range is empty, or is not within its {0}")]
    Range(String),
}

impl FromStr for Shape {
    type Err = BadShape;

    fn from_str(text: &str) -> Result<Shape, BadShape> {
        let text = text.trim().trim_matches(['(', ')', '[', ']']).trim_end_matches(',');
        let side = |side: &str| match side.trim() {
            "-1" => Ok(None),
            side => side.parse().ok().filter(|&it| it != 0).map(Some).ok_or(BadShape::Syntax),
        };
        let sides = text.split([',', 'x', 'X', '×']).map(side).collect::<Result<Vec<_>, _>>()?;
        match sides.iter().filter(|side| side.is_none()).count() {
            0 | 1 => Ok(Shape(sides)),
            _ => Err(BadShape::Syntax),
        }
    }
}

impl Shape {
    /// The sides for `count` elements. They may leave out the lanes. `inferred` is offered if they do not fit.
    pub(super) fn fit(
        &self,
        count: u64,
        lanes: u64,
        inferred: &[u64],
    ) -> Result<Vec<u64>, BadShape> {
        let known = self.0.iter().flatten().fold(1, |all: u64, &side| all.saturating_mul(side));
        let mut sides: Vec<_> = self.0.iter().map(|side| side.unwrap_or(count / known)).collect();
        let product = sides.iter().fold(1, |all: u64, &side| all.saturating_mul(side));
        if product != count && product.saturating_mul(lanes) == count {
            sides.push(lanes);
        } else if product != count {
            let given = self.0.iter().map(|side| side.map_or("-1".into(), |it| it.to_string()));
            let rows = (2..=count.isqrt()).rev().filter(|&rows| count.is_multiple_of(rows)).take(3);
            let mut choices = vec![spell(inferred)];
            for choice in rows.map(|rows| spell(&[rows, count / rows])).chain([spell(&[count])]) {
                choices.extend((!choices.contains(&choice)).then_some(choice));
            }
            let given = given.collect::<Vec<_>>().join("x");
            return Err(BadShape::Misfit { given, count, choices: choices.join(", ") });
        }
        Ok(sides)
    }
}

pub fn spell(sides: &[u64]) -> String {
    sides.iter().map(u64::to_string).collect::<Vec<_>>().join("x")
}

fn with_lanes(mut sides: Vec<u64>, lanes: u64) -> Vec<u64> {
    sides.extend((lanes > 1).then_some(lanes));
    sides
}

pub(super) fn of_image(extent: [u64; 3], lanes: usize) -> Vec<u64> {
    let used = extent.iter().rposition(|&side| side != 1).map_or(1, |last| last + 1);
    with_lanes(extent[..used].iter().rev().copied().collect(), lanes as u64)
}

/// The grid's shape if that fits `count` elements, and else a flat one.
pub(super) fn of_grid(count: u64, lanes: usize, launch: &Launch) -> Vec<u64> {
    let lanes = Some(lanes as u64).filter(|&lanes| count.is_multiple_of(lanes)).unwrap_or(1);
    let vectors = count / lanes;
    let mut grids = vec![Vec::new()];
    for axis in (0..launch.global.len()).rev().filter(|&axis| launch.global[axis] > 1) {
        let sides = sides(launch, axis);
        let longer =
            |grid: &Vec<u64>| Vec::from_iter(sides.iter().map(|it| [grid, &[*it][..]].concat()));
        grids = grids.iter().flat_map(longer).collect();
    }
    let per_item = |grid: &Vec<u64>| {
        let items = grid.iter().try_fold(1, |all: u64, &side| all.checked_mul(side))?;
        let each = vectors.is_multiple_of(items).then(|| vectors / items)?;
        (grid.len() > 1 && (1..=MAX_PER_ITEM).contains(&each)).then_some(each)
    };
    let fitting = grids.into_iter().filter_map(|grid| Some((per_item(&grid)?, grid)));
    let best = fitting.min_by_key(|(each, _)| *each).map(|(each, grid)| with_lanes(grid, each));
    with_lanes(best.unwrap_or(vec![vectors]), lanes)
}

/// What the data's side may be along an axis. A grid is often rounded up from a size that is an argument.
fn sides(launch: &Launch, axis: usize) -> Vec<u64> {
    let global = launch.global[axis];
    let given = launch.arguments.iter().filter_map(|argument| match argument.value {
        Value::Plain(Shown::Unsigned(size)) => Some(size),
        Value::Plain(Shown::Signed(size)) => u64::try_from(size).ok(),
        _ => None,
    });
    let slack = launch.local.as_ref().map_or(256, |local| local[axis]);
    let rounded = given.filter(|&size| 1 < size && size < global && global - size < slack);
    [global].into_iter().chain(rounded.take(8)).collect()
}

#[cfg(test)]
mod tests {
    use gputape_engine::work::Argument;

    use super::*;

    fn infer(count: u64, lanes: usize, global: &[u64], sizes: &[i64]) -> String {
        let argument = |&size| Argument {
            name: String::new(),
            type_name: String::new(),
            value: Value::Plain(Shown::Signed(size)),
        };
        let (local, arguments) =
            (Some(vec![8; global.len()]), sizes.iter().map(argument).collect());
        spell(&of_grid(
            count,
            lanes,
            &Launch { offset: None, global: global.into(), local, arguments },
        ))
    }

    #[test]
    fn a_grid_gives_its_shape_only_where_it_fits() {
        assert_eq!(infer(128, 1, &[16, 8, 1], &[]), "8x16");
        assert_eq!(infer(384, 1, &[16, 8], &[]), "8x16x3");
        assert_eq!(infer(512, 4, &[16, 8], &[]), "8x16x4");
        assert_eq!(infer(65, 1, &[16, 8], &[5, 13]), "5x13");
        assert_eq!(infer(100, 1, &[16, 8], &[]), "100");
        assert_eq!(infer(64, 2, &[32], &[]), "32x2");
    }

    #[test]
    fn a_shape_that_does_not_fit_gets_some_that_do() {
        let fit = |text: &str| text.parse::<Shape>()?.fit(48, 4, &[12, 4]).map(|it| spell(&it));
        assert_eq!(fit("(-1, 6)").unwrap(), "8x6");
        assert_eq!(fit("3x4").unwrap(), "3x4x4");
        assert!(fit("5x5").unwrap_err().to_string().ends_with("12x4, 6x8, 4x12, 3x16, 48"));
        assert!(
            ["0x48", "-1x-1", "-1x5", "", "99999999999x99999999999"]
                .iter()
                .all(|it| fit(it).is_err())
        );
    }
}
