//! Absolute paths, against a root.

use leasehold_api::paths::relative_to;
use leasehold_core::Resource;

fn read(root: &str, path: &str) -> Option<Resource> {
    relative_to(root, path).map(|relative| Resource::path(&relative).unwrap())
}

#[test]
fn a_path_inside_the_root_is_the_same_resource_as_its_relative_form() {
    for (root, path, relative) in [
        ("/repo", "/repo/src/a.rs", "src/a.rs"),
        ("/repo/", "/repo//src/./x/../a.rs", "src/a.rs"),
        ("/repo", "/repo", "."),
        ("/", "/a.rs", "a.rs"),
        ("/repo", "/other/../repo/a.rs", "a.rs"),
        ("/repo", "/repo/v1.2/", "v1.2/"),
        ("/repo", "/repo/v1.2/.", "v1.2/"),
        ("/repo", "/repo/a.rs#S.f", "a.rs#S::f"),
        ("/repo", "/repo/a.rs:10-20", "a.rs"),
        ("/repo", "/repo/**/*.rs", "**/*.rs"),
        ("/repo", "/repo/~/a.rs", "./~/a.rs"),
        ("/caf\u{e9}", "/cafe\u{301}/A.rs", "A.rs"),
        ("/code/C#/repo", "/code/C#/repo/a.rs", "a.rs"),
        ("/code/app.v2#fix", "/code/app.v2#fix/a.rs#f", "a.rs#f"),
        ("/code/repo#2", "/code/repo#2", "."),
        ("/my repo", "file:///my%20repo/a.rs", "a.rs"),
        ("file://localhost/repo", "/repo/a.rs", "a.rs"),
        (r"D:\repo", "d:/repo/a.rs", "a.rs"),
        (r"D:\", r"D:\src\a.rs", "src/a.rs"),
        (r"\\?\D:\Repo", r"d:\repo\a.rs", "a.rs"),
        (r"D:\repo", "file:///d%3A/repo/a.rs", "a.rs"),
        (r"\\host\share\repo", "//HOST/share/repo/a.rs", "a.rs"),
        (
            r"\\?\UNC\host\share\repo",
            r"\\host\share\repo\a.rs",
            "a.rs",
        ),
        (r"\\host\share\repo", "file://host/share/repo/a.rs", "a.rs"),
    ] {
        assert_eq!(
            read(root, path),
            Some(Resource::path(relative).unwrap()),
            "{path} in {root}"
        );
    }
}

#[test]
fn any_other_path_is_not_inside() {
    for (root, path) in [
        ("/repo", "/repository/a.rs"),
        ("/repo", "/repo/../a.rs"),
        ("/repo/sub", "/repo"),
        ("/repo", "repo/a.rs"),
        ("repo", "/repo/a.rs"),
        ("/repo", "/repo#2"),
        ("/repo", "https://repo/a.rs"),
        (r"D:\repo", r"C:\repo\a.rs"),
        (r"D:\repo", "/repo/a.rs"),
    ] {
        assert_eq!(read(root, path), None, "{path} in {root}");
    }
}
