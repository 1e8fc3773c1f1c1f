//! How busy the devices were.

use std::fmt;
use std::time::Duration;

use super::{Kind, Span, path};

/// Times over all devices together. An instant counts once, however many commands ran in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// From the start of the first command to the end of the last.
    pub elapsed: Duration,
    /// While a launch, a fill or a replay ran.
    pub computing: Duration,
    /// While a copy, a write or a read ran.
    pub copying: Duration,
    /// While there was both computing and copying.
    pub overlapped: Duration,
    /// While two or more commands of any kind ran.
    pub concurrent: Duration,
    /// The commands of the longest chain that edges and host waits make, as indices of spans.
    pub critical_path: Vec<usize>,
    /// The time that those ran. With these edges, no schedule is shorter.
    pub critical_time: Duration,
}

pub(super) fn of(spans: &[Span]) -> Summary {
    let class = |span: &Span| match span.kind {
        Kind::Launch | Kind::Fill | Kind::Replay => 0,
        Kind::Copy | Kind::Pageable | Kind::Move => 1,
        _ => 2,
    };
    let work = spans.iter().filter(|span| span.is_work());
    let mut changes = Vec::from_iter(
        work.flat_map(|span| [(span.start, class(span), 1), (span.end, class(span), -1)]),
    );
    changes.sort_by_key(|it| *it);
    let path = path::longest(spans, |_, _| true);
    let critical_path =
        path.spans.into_iter().rev().filter(|&index| spans[index].is_work()).collect();
    let (mut summary, mut running) =
        (Summary { critical_path, critical_time: path.length, ..Summary::default() }, [0; 3]);
    for [(from, class, change), (to, ..)] in changes.array_windows().copied() {
        running[class] += change;
        let during = |holds: bool| if holds { to - from } else { Duration::ZERO };
        summary.elapsed += to - from;
        summary.computing += during(running[0] > 0);
        summary.copying += during(running[1] > 0);
        summary.overlapped += during(running[0] > 0 && running[1] > 0);
        summary.concurrent += during(running.iter().sum::<i32>() > 1);
    }
    summary
}

impl Summary {
    /// Each figure, with what it is.
    pub(super) fn figures(&self) -> [(&'static str, Duration); 6] {
        [
            ("elapsed", self.elapsed),
            ("computing", self.computing),
            ("copying", self.copying),
            ("both at once", self.overlapped),
            ("two or more commands", self.concurrent),
            ("critical path", self.critical_time),
        ]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.figures().iter().try_for_each(|(name, time)| writeln!(f, "{name:<22}{time:>10.2?}"))
    }
}
