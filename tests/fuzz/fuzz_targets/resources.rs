//! Paths, patterns and locks, separated by `|`: reading them, and the laws of overlap.

#![no_main]

use leasehold_core::{Index, Resource, ResourceKind, Work, fold};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let typed = || text.trim_end_matches('\n').split('|').take(6);
    let resources: Vec<Resource> = typed()
        .flat_map(|name| [Resource::path(name), Resource::lock(name)])
        .flatten()
        .collect();
    for name in typed() {
        assert_eq!(fold(&fold(name)), fold(name));
        let Ok(path) = Resource::path(name) else {
            continue;
        };
        assert_eq!(Resource::path(&name.replace('/', "\\")).as_ref(), Ok(&path));
    }

    let root = Resource::path(".").unwrap();
    let mut index = Index::default();
    for (id, resource) in (0..).zip(&resources) {
        let stored = serde_json::to_string(resource).unwrap();
        assert_eq!(
            &serde_json::from_str::<Resource>(&stored).unwrap(),
            resource
        );
        assert!(!resource.as_str().contains(char::is_control));
        assert_eq!(
            root.overlaps(resource),
            resource.kind() != ResourceKind::Lock
        );
        index.insert(resource, id);
    }
    for one in &resources {
        for other in &resources {
            assert_eq!(
                one.overlaps(other),
                other.overlaps(one),
                "{one:?} and {other:?}"
            );
            assert!(
                one.key() != other.key() || one.overlaps(other),
                "{one:?} and {other:?}"
            );
        }
        let mut found: Vec<u64> = index
            .overlapping(one, &Work::unlimited())
            .map(|(_, id)| id)
            .collect();
        found.sort_unstable();
        let expected = (0..)
            .zip(&resources)
            .filter(|(_, other)| other.overlaps(one))
            .map(|(id, _)| id);
        assert_eq!(
            found,
            Vec::from_iter(expected),
            "the index, for {one:?} among {resources:?}"
        );
    }
});
