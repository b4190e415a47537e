//! A list whose tables are made only when they are read. Each request repeats the conversation, so all of them at once
//! would take memory in the square of its length.

use std::fmt;
use std::sync::{Arc, OnceLock};

use cel::common::traits::{Container, Indexer, Iterable, Sizer, Zeroer};
use cel::common::types::{CelList, CelMap, Type};
use cel::common::value::{BuiltinRef, Val};
use serde_json::Value;

use super::to_cel;

#[derive(Clone)]
pub struct LazyList {
    pub length: usize,
    /// It gives a table.
    pub make: Arc<dyn Fn(usize) -> Value + Send + Sync>,
}

struct LazyTable {
    list: LazyList,
    index: usize,
    /// A loop takes copies, and leaves this empty.
    kept: OnceLock<Box<dyn Val>>,
}

impl LazyList {
    pub(super) fn to_val(&self) -> Box<dyn Val> {
        let table = |index| {
            Box::new(LazyTable { list: self.clone(), index, kept: OnceLock::new() }) as Box<dyn Val>
        };
        Box::new(CelList::from((0..self.length).map(table).collect::<Vec<_>>()))
    }
}

impl LazyTable {
    fn make(&self) -> Box<dyn Val> {
        to_cel(&(self.list.make)(self.index)).try_into().expect("CEL has a value for all JSON")
    }

    fn kept(&self) -> &(dyn Val + 'static) {
        &**self.kept.get_or_init(|| self.make())
    }
}

impl fmt::Debug for LazyTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kept().fmt(f)
    }
}

impl Val for LazyTable {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        self.make()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.kept().equals(other)
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.kept().as_builtin()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        self.kept().as_indexer()
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>> {
        self.make().into_indexer()
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.kept().as_iterable()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.kept().as_container()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.kept().as_sizer()
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.kept().as_zeroer()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::case::expression::evaluate;

    #[tokio::test]
    async fn it_reads_as_the_whole_list_does() {
        let table = |index: usize| json!({"n": index, "list": [index % 2]});
        let lazy = LazyList { length: 3, make: Arc::new(table) };
        for (source, holds) in [
            ("requests == whole && whole == requests", true),
            (
                "requests[1] == whole[1] && whole[1] == requests[1] && requests[0] != requests[2]",
                true,
            ),
            (
                "whole[2] in requests && requests[2] in whole && 'n' in requests[0] && has(requests[0].n)",
                true,
            ),
            (
                "requests.all(it, it == requests[it.n]) && requests[0].exists(key, key == 'list')",
                true,
            ),
            (
                "size(requests[0]) == 2 && type(requests[0]) == map && size(requests + requests) == 6",
                true,
            ),
            ("requests.filter(it, it.list == [0]).map(it, it.n) == [0, 2]", true),
            ("requests.exists(it, it.n == 3)", false),
            ("has(requests[0].other)", false),
        ] {
            let whole = json!({"whole": (0..3).map(table).collect::<Value>(), "requests": null});
            assert_eq!(
                evaluate(source.to_owned(), whole, Some(lazy.clone())).await.map(|it| it.0),
                Ok(holds),
                "{source}"
            );
        }
    }
}
