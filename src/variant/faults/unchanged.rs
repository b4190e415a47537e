//! No fault: the rules judge the case as it is.

use super::fault::{Fault, Strikes};
use super::maker::Maker;
use crate::variant::Edit;

pub const NONE: Fault = Fault { name: "none", strikes: Strikes::Tools, make, is_met: None };

fn make(maker: &mut Maker<'_>) {
    let replies =
        Edit::Replies { kept: maker.sample.replies.len(), faulty: Vec::new(), rest: 0..0 };
    maker.add("no point", vec![replies]);
}
