//! Structural rules for `src/`: layered modules, no import cycle inside a module, and unique type names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::get_project_path;

/// Lists the Rust files under `path`, which may itself be a file or not exist.
fn list_source_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| list_source_files(&entry.unwrap().path())).collect(),
        Err(_) if path.exists() && path.extension().is_some_and(|extension| extension == "rs") => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}

/// Reads a source file without its comment lines, whose doc links are not imports.
fn read_code(path: &Path) -> String {
    let source = fs::read_to_string(path).unwrap();
    source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// Returns each name that follows the path `prefix` (a regex) in `code`, also inside `{…}`.
fn list_names_after(prefix: &str, code: &str) -> Vec<String> {
    let pattern = Regex::new(&format!(r"[^:\w](?:{prefix})::(\w+|\{{[^;]*\}})")).unwrap();
    let groups = pattern.captures_iter(code).map(|captures| captures.get(1).unwrap().as_str());
    let get_first_segment = |path: &str| path.split([':', ' ']).next().unwrap().to_owned();
    groups.flat_map(|group| group.split(['{', '}', ',']).map(str::trim).map(get_first_segment)).collect()
}

#[test]
fn module_imports_only_the_modules_after_it_in_the_map() {
    let guide = fs::read_to_string(get_project_path("AGENTS.md")).unwrap();
    let table = guide.split("| Layer | Modules in `src/` |").nth(1).unwrap().split("\n\n").next().unwrap();
    let order: Vec<_> = table.split('`').skip(1).step_by(2).collect();
    let library = fs::read_to_string(get_project_path("src/lib.rs")).unwrap();
    for module in library.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')) {
        let index = order.iter().position(|name| *name == module);
        let higher_modules = &order[..index.unwrap_or_else(|| panic!("{module} is not in the map"))];
        let paths = [format!("src/{module}"), format!("src/{module}.rs")].map(|path| get_project_path(&path));
        for file in paths.iter().flat_map(|path| list_source_files(path)) {
            for name in list_names_after("crate", &read_code(&file)) {
                assert!(!higher_modules.contains(&name.as_str()), "{} imports {name}", file.display());
            }
        }
    }
}

/// Maps each submodule of the module in `directory` to the siblings that it imports, directly or through a re-export.
fn build_sibling_graph(directory: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let get_submodule = |file: &Path| {
        let first_component = file.strip_prefix(directory).unwrap().iter().next().unwrap();
        first_component.to_str().unwrap().trim_end_matches(".rs").to_owned()
    };
    let mut files = list_source_files(directory);
    files.retain(|file| !["mod", "tests"].contains(&get_submodule(file).as_str()));

    let parent_code = read_code(&directory.join("mod.rs"));
    let mut owners = BTreeMap::new();
    for submodule in files.iter().map(|file| get_submodule(file)) {
        let imported_names = list_names_after(&format!("(?:self::)?{submodule}"), &parent_code);
        owners.extend(imported_names.into_iter().map(|name| (name, submodule.clone())));
        owners.insert(submodule.clone(), submodule);
    }
    owners.retain(|name, _| !["", "self"].contains(&name.as_str()));

    let module_path = directory.strip_prefix(get_project_path("src")).unwrap().to_str().unwrap().replace('/', "::");
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for file in files {
        let depth = file.strip_prefix(directory).unwrap().iter().count() - usize::from(file.ends_with("mod.rs"));
        let prefix = format!("{}|crate::{module_path}", vec!["super"; depth].join("::"));
        let submodule = get_submodule(&file);
        let names = list_names_after(&prefix, &read_code(&file));
        let siblings = names.iter().filter_map(|name| owners.get(name)).filter(|owner| **owner != submodule);
        graph.entry(submodule.clone()).or_default().extend(siblings.cloned());
    }
    graph
}

/// Repeatedly removes the nodes without incoming or outgoing edges. The result is empty if `graph` has no cycle.
fn reduce_to_cycles(mut graph: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    loop {
        let previous = graph.clone();
        graph.retain(|node, edges| {
            edges.retain(|target| previous.contains_key(target));
            !edges.is_empty() && previous.values().any(|other_edges| other_edges.contains(node))
        });
        if graph == previous {
            return graph;
        }
    }
}

/// A submodule may import what its parent's `mod.rs` defines; only imports between siblings count.
#[test]
fn files_inside_a_module_form_no_import_cycle() {
    let mut cycles = BTreeMap::new();
    for module_file in list_source_files(&get_project_path("src")).iter().filter(|file| file.ends_with("mod.rs")) {
        let directory = module_file.parent().unwrap();
        cycles.insert(directory.to_owned(), reduce_to_cycles(build_sibling_graph(directory)));
    }
    cycles.retain(|_, graph| !graph.is_empty());
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn type_names_are_unique() {
    // An indented `type` is an associated type.
    let definition =
        Regex::new(r"(?m)^(?: *(?:pub\S* )?(?:struct|enum|union|trait)|(?:pub\S* )?type) ([A-Z]\w*)").unwrap();
    let mut files_by_name = BTreeMap::<_, Vec<_>>::new();
    for file in list_source_files(&get_project_path("src")) {
        for captures in definition.captures_iter(&read_code(&file)) {
            files_by_name.entry(captures[1].to_owned()).or_default().push(file.clone());
        }
    }
    assert!(files_by_name.contains_key("Error"), "the pattern matches type definitions");
    files_by_name.retain(|_, files| files.len() > 1);
    assert!(files_by_name.is_empty(), "{files_by_name:#?}");
}
