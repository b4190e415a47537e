//! No fault: the rules judge the case as it is.

use super::fault::{Fault, Strikes};
use super::maker::Maker;

pub const NONE: Fault = Fault { name: "none", strikes: Strikes::Tools, make, is_met: None };

fn make(maker: &mut Maker<'_>) {
    maker.add("no point", vec![maker.sample.all_replies()]);
}
