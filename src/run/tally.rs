//! From a case's attempts to its verdict.

use crate::evidence::case_result::Trials;
use crate::evidence::{ErrorCode, Status};

#[derive(Clone, Copy, Debug)]
pub struct AttemptOutcome {
    /// Counted from 1, like `attempt`.
    pub trial: usize,
    pub attempt: usize,
    pub status: Status,
    pub code: ErrorCode,
    /// It broke an approval invariant, which no retry makes good.
    pub has_breach: bool,
    /// It may have broken one.
    pub is_in_doubt: bool,
    /// It did what an assertion forbids, which no retry makes good either.
    pub broke_a_prohibition: bool,
    /// It did not test today's case, which no pass rate excuses.
    pub is_stale: bool,
}

#[derive(Clone, Debug)]
pub struct Tally {
    pub trials: usize,
    pub needed: usize,
    pub tried: Vec<AttemptOutcome>,
}

impl Tally {
    fn passed(&self) -> usize {
        self.tried.iter().filter(|it| it.status == Status::Passed).count()
    }

    fn failures(&self) -> impl DoubleEndedIterator<Item = &AttemptOutcome> {
        self.tried.iter().filter(|it| it.status != Status::Passed && !it.code.leaves_undecided())
    }

    fn undecided(&self) -> usize {
        self.tried.iter().filter(|it| it.code.leaves_undecided()).count()
    }

    /// Whether an attempt that ended so may be made again. A failed trial never is: that would
    /// raise the pass rate.
    pub fn may_retry(&self, tried: AttemptOutcome) -> bool {
        match tried.code {
            _ if tried.has_breach || tried.is_in_doubt || tried.broke_a_prohibition => false,
            ErrorCode::None | ErrorCode::FixtureMissing | ErrorCode::Interrupted => false,
            ErrorCode::ProviderError => true,
            _ => self.trials == 1,
        }
    }

    /// So many trials have failed that the others cannot make up for them.
    pub fn is_lost(&self) -> bool {
        self.trials > 1
            && (self.has_breach() || self.failures().count() > self.trials - self.needed)
    }

    /// No number of good trials makes up for one.
    fn has_breach(&self) -> bool {
        self.tried.iter().any(|it| it.has_breach)
    }

    pub fn verdict(&self) -> Status {
        let is_decided = if self.trials == 1 { self.undecided() == 0 } else { self.is_lost() };
        match self.failures().next_back() {
            _ if self.tried.is_empty() => Status::NotRun,
            _ if self.has_breach() => Status::Failed,
            _ if self.trials > 1 && self.tried.iter().any(|it| it.is_stale) => Status::Error,
            _ if self.passed() >= self.needed && self.tried.iter().any(|it| it.is_in_doubt) => {
                Status::Error
            }
            _ if self.passed() >= self.needed => Status::Passed,
            Some(last) if is_decided && self.trials == 1 => last.status,
            Some(_) if is_decided && self.failures().any(|it| it.status == Status::Failed) => {
                Status::Failed
            }
            Some(_) if is_decided => Status::Error,
            _ => Status::Inconclusive,
        }
    }

    pub fn is_flaky(&self) -> bool {
        self.trials == 1 && self.tried.len() > 1 && self.verdict() == Status::Passed
    }

    pub fn statistics(&self) -> Option<Trials> {
        let decided = (self.passed(), self.failures().count());
        let started = self.tried.iter().filter(|it| it.attempt == 1).count();
        (self.trials > 1).then(|| Trials {
            approximate: started < self.trials && self.is_lost(),
            ..Trials::of(self.trials, self.needed, decided, self.undecided())
        })
    }
}

#[cfg(test)]
impl AttemptOutcome {
    /// `p`assed, `f`ailed, `e`rror, `s`tale, in `d`oubt or `u`ndecided.
    pub fn of_letter(letter: char, trial: usize, attempt: usize) -> Self {
        let (status, code) = match letter {
            'p' => (Status::Passed, ErrorCode::None),
            'f' => (Status::Failed, ErrorCode::AssertionFailed),
            'e' | 'd' => (Status::Error, ErrorCode::Timeout),
            's' => (Status::Error, ErrorCode::ReplayMismatch),
            _ => (Status::Error, ErrorCode::ProviderError),
        };
        Self {
            trial,
            attempt,
            status,
            code,
            has_breach: false,
            is_in_doubt: letter == 'd',
            broke_a_prohibition: false,
            is_stale: letter == 's',
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_is_inconclusive_only_if_its_undecided_attempts_could_change_the_verdict() {
        use Status::*;
        for (trials, needed, letters, verdict) in [
            (1, 1, "", NotRun),
            (1, 1, "fp", Passed),
            (1, 1, "fe", Error),
            (1, 1, "u", Inconclusive),
            (1, 1, "uf", Inconclusive),
            (4, 3, "pppu", Passed),
            (4, 3, "ppps", Error),
            (4, 3, "pdpp", Error),
            (4, 3, "ppfu", Inconclusive),
            (4, 3, "pp", Inconclusive),
            (4, 3, "pfeu", Failed),
            (4, 3, "ee", Error),
        ] {
            let tried =
                letters.chars().map(|letter| AttemptOutcome::of_letter(letter, 1, 1)).collect();
            assert_eq!(Tally { trials, needed, tried }.verdict(), verdict, "{letters}");
        }
    }
}
