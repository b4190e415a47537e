//! The one rendering of "this is wrong, here", for set-up errors and failed assertions alike.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::base::text::{clip, printable};
use crate::source::{Location, Problem};

const MESSAGE_CHARS: usize = 3000;

pub fn render(title: &str, location: Option<&Location>, help: Option<&str>, color: bool) -> String {
    let (title, help) = (printable(&clip(title, MESSAGE_CHARS)).into_owned(), help.map(printable));
    let mut group = Group::with_title(Level::ERROR.primary_title(title));
    if let Some(at) = location {
        let file = printable(&at.file);
        // Redaction may have moved the text under the span.
        let span =
            at.text.floor_char_boundary(at.start.min(at.end))..at.text.floor_char_boundary(at.end);
        group = match at.text.as_str() {
            "" => group.element(Origin::path(file).line(at.line)),
            text => group.element(
                Snippet::source(text)
                    .line_start(at.line)
                    .path(file)
                    .annotation(AnnotationKind::Primary.span(span)),
            ),
        };
    }
    let group = group.elements(help.map(|help| Level::HELP.message(help)));
    let renderer = if color { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group])
}

pub fn problem(problem: &Problem, color: bool) -> String {
    render(&problem.message, problem.location.as_deref(), problem.help.as_deref(), color)
}
