//! The list of a swarm's children, which has one entry for each item.

use crate::job::document::{ChildStatus, SwarmChild};

pub fn create_children(items: &[String], completed_children: &[SwarmChild]) -> Vec<SwarmChild> {
    let mut children = Vec::new();
    add_items(&mut children, items);
    completed_children.iter().for_each(|child| update_child(&mut children, child));
    children
}

pub fn add_items(children: &mut Vec<SwarmChild>, items: &[String]) {
    for item in items {
        if children.iter().all(|child| child.item != *item) {
            children.push(SwarmChild::new_queued(item.clone()));
        }
    }
}

/// An item can be run more than once. Its entry is the attempt that completed, or else the latest one.
pub fn update_child(children: &mut Vec<SwarmChild>, updated: &SwarmChild) {
    match children.iter_mut().find(|child| child.item == updated.item) {
        None => children.push(updated.clone()),
        Some(child) if child.status != ChildStatus::Completed => child.clone_from(updated),
        Some(_) => {}
    }
}

pub fn stop_children(children: &mut [SwarmChild]) {
    for child in children {
        child.status = match child.status {
            ChildStatus::Queued => ChildStatus::NotRun,
            ChildStatus::Running => ChildStatus::Stopped,
            final_status => final_status,
        };
    }
}
