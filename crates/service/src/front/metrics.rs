//! `/metrics`, in Prometheus's text format.

use leasehold_api::VERSION;
use leasehold_api::wire::{Backup, Census, FLEET};

use super::{Objects, steps};
use crate::admission::http::Response;
use crate::tenant::Figures;

/// A value, with the one label that it may have beside its tenant's.
type Sample<'a> = (Option<(&'a str, &'a str)>, u64);

pub(super) async fn serve(objects: &impl Objects, figures: &Figures) -> Response {
    let count = async |project: &str| {
        let result = steps::take(objects, &figures.admin, project, Backup::Count {}).await;
        result.ok()?.reply::<Census>().ok()
    };
    let (mut up, mut leases, mut waiters) = (Vec::new(), Vec::new(), Vec::new());
    for project in &figures.recent {
        let (label, census) = (Some(("project", project.as_str())), count(project).await);
        up.push((label, u64::from(census.is_some())));
        leases.extend(census.map(|census| (label, census.leases as u64)));
        waiters.extend(census.map(|census| (label, census.waiters as u64)));
    }
    let fleet = count(FLEET).await;
    let of_fleet =
        |pick: fn(Census) -> usize| Vec::from_iter(fleet.map(|census| (None, pick(census) as u64)));
    let keys = figures
        .keys
        .iter()
        .map(|(role, count)| (Some(("role", role.name())), *count));
    let quotas = figures.quotas;
    let quotas = [
        ("projects", quotas.projects),
        ("keys", quotas.keys),
        ("calls_per_minute", quotas.calls_per_minute),
    ];
    let metrics: [(&str, &str, Vec<Sample<'_>>); 11] = [
        (
            "build_info",
            "The server's version.",
            vec![(Some(("version", VERSION)), 1)],
        ),
        (
            "calls_total",
            "Calls served since midnight UTC.",
            vec![(None, figures.calls_today)],
        ),
        (
            "refused_total",
            "Calls refused for a quota since midnight UTC.",
            vec![(None, figures.refused_today)],
        ),
        (
            "projects",
            "Projects, with the machine and tenant scopes.",
            vec![(None, figures.projects)],
        ),
        ("keys", "Live keys.", keys.collect()),
        (
            "quota",
            "Each quota; 0 for none.",
            quotas
                .map(|(name, value)| (Some(("quota", name)), value))
                .into(),
        ),
        (
            "project_up",
            "Whether a recently active project answers.",
            up,
        ),
        (
            "leases",
            "Live leases in a recently active project.",
            leases,
        ),
        (
            "waiters",
            "Claims in the queue of a recently active project.",
            waiters,
        ),
        (
            "device_leases",
            "Live leases on devices.",
            of_fleet(|census| census.leases),
        ),
        (
            "device_waiters",
            "Calls in the queue for devices.",
            of_fleet(|census| census.waiters),
        ),
    ];
    let mut text = String::new();
    for (name, help, samples) in metrics {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        text += &format!("# HELP leasehold_{name} {help}\n# TYPE leasehold_{name} {kind}\n");
        for (label, value) in samples {
            let labels = [("tenant", figures.tenant.as_str())]
                .into_iter()
                .chain(label);
            let labels = Vec::from_iter(
                labels.map(|(name, value)| format!("{name}=\"{}\"", escaped(value))),
            );
            text += &format!("leasehold_{name}{{{}}} {value}\n", labels.join(","));
        }
    }
    Response::text(200, text)
        .with_header("content-type", "text/plain; version=0.0.4; charset=utf-8")
}

fn escaped(value: &str) -> String {
    value
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
}
