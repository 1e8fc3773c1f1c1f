//! Prints the reports of faults. The first item to claim the launch's slot fills it in.

use super::unit::Unit;
use crate::dialect::Dialect;
use crate::expr::Expr;
use crate::stmt::Fault;

/// The layout of a [`FaultReport`](crate::FaultReport).
pub(super) const REPORT: &str = "typedef struct { u32 site; u64 item[3], values[8]; } Fault;";

impl Unit<'_> {
    pub(super) fn fault(&mut self, Fault { site, item, values }: &Fault) -> String {
        let (space, exchange) = match self.dialect {
            Dialect::OpenCl => ("__global ", "atomic_cmpxchg"),
            _ => ("", "atomicCAS"),
        };
        // The slot may be in the host's memory, where a load costs far less than an atomic.
        let is_taken = match self.dialect {
            Dialect::OpenCl => "",
            _ => "*(volatile u32 *)&slot->site || ",
        };
        let count = self.kernel.fault_values();
        let copies =
            Vec::from_iter((0..count).map(|i| format!("slot->values[{i}] = fault.values[{i}];")));
        self.function(
            &format!("void report({space}Fault *slot, Fault fault)"),
            &[
                &format!("if ({is_taken}{exchange}(&slot->site, 0u, fault.site)) return;"),
                "slot->item[0] = fault.item[0]; slot->item[1] = fault.item[1]; slot->item[2] = fault.item[2];",
                &copies.join(" "),
            ],
        );
        // Faults that end an item share one report, which keeps the code short. Without the empty `asm`, NVRTC would
        // gather the report's numbers before the check, in items that do not fault too.
        let sequel = match (self.kernel.is_converged, self.dialect) {
            (false, Dialect::OpenCl) => "fault = here; goto faulted;",
            (false, _) => r#"asm volatile(""); fault = here; goto faulted;"#,
            (true, _) => "report(faults + slot, here);",
        };
        let names = Vec::from_iter((0..count).map(|i| format!("v{i}"))).join(", ");
        self.define(&format!(
            "#define FAULT(site, x, y, z, {names}) {{ Fault here = {{site, {{x, y, z}}, {{{names}}}}}; {sequel} }}"
        ));
        self.has_faults = true;
        let mut values = values.clone();
        values.resize(count, Expr::index(0));
        let [item, values] = [&item[..], &values].map(|numbers| self.arguments(numbers).join(", "));
        let comment =
            self.kernel.site(*site).map(|site| format!(" // line {}: {}", site.at.line, site.kind));
        format!("FAULT({}, {item}, {values}){}", site.0, comment.unwrap_or_default())
    }
}

/// A body, which is indented once, with the place at which its faults end.
pub(super) fn with_exit(body: &str) -> String {
    let body = String::from_iter(body.lines().map(|line| format!("    {line}\n")));
    format!(
        "    Fault fault;\n    {{\n{body}        return;\n    }}\n    faulted: report(faults + slot, fault);\n"
    )
}
