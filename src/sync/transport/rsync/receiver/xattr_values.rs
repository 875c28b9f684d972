//! Obtains the long values of extended attributes, for which a file list has only digests.
//!
//! The planner needs each value. It is taken from the destination if the entry there has it, and
//! requested from the sender otherwise.

use std::collections::{BTreeSet, VecDeque};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use super::queue::{Outbox, Outgoing};
use crate::concurrency::lock_mutex;
use crate::fs::{DirectoryRef, Node, Xattr};
use crate::sync::context::SessionContext;
use crate::sync::error::Error;
use crate::sync::filter::Side;
use crate::sync::transport::rsync::file_list::{
    ReceivedList, XattrSet, compute_value_digest, read_requested_numbers,
};
use crate::sync::transport::rsync::wire::{Input, ItemFlags, ItemHeader, Parameters};
use crate::sync::xattrs::{XattrFilter, is_acl};

/// The limit on all requested values, which stay in memory because any later entry may use them.
const MAX_TOTAL_VALUE_LEN: usize = 2 << 30;

/// A request for the values that a set lacks.
struct Request {
    index: u32,
    set_number: usize,
    set: XattrSet,
    /// The numbers of the values.
    numbers: Vec<u32>,
}

#[derive(Default)]
struct State {
    /// `None` while a set's values are requested.
    sets: Vec<Option<XattrSet>>,
    requests: VecDeque<Request>,
    total_value_len: usize,
}

pub(super) struct XattrValues<'a> {
    context: &'a SessionContext<'a>,
    parameters: Parameters,
    destination: Option<Arc<DirectoryRef>>,
    state: Mutex<State>,
}

impl<'a> XattrValues<'a> {
    pub(super) fn new(
        context: &'a SessionContext<'a>,
        parameters: Parameters,
        destination: Option<&[u8]>,
    ) -> Self {
        Self {
            context,
            parameters,
            destination: destination.map(|path| context.destination_base.resolve_path(path)),
            state: Mutex::default(),
        }
    }

    /// Adds the sets that first occur in `list`, and requests the values that they lack.
    pub(super) fn add_sets(&self, new_sets: Vec<XattrSet>, list: &ReceivedList, outbox: &Outbox) {
        if new_sets.is_empty() {
            return;
        }
        let filter = XattrFilter::new(self.context.options, Side::Receiver);
        let mut state = lock_mutex(&self.state);
        state.sets.extend(new_sets.into_iter().map(Some));
        for entry in &list.entries {
            let number = entry.xattr_set as usize;
            let Some(mut set) = state.sets[number].take_if(|set| !set.missing_values.is_empty())
            else {
                continue;
            };
            let existing = self.read_existing_xattrs(list.get_path(entry));
            let mut numbers = Vec::new();
            for (position, digest) in std::mem::take(&mut set.missing_values) {
                let xattr = &mut set.xattrs[position];
                let has_value = |other: &&Xattr| {
                    other.name.ends_with(&xattr.name)
                        && compute_value_digest(&other.value, &self.parameters) == digest
                };
                match existing.iter().find(has_value) {
                    Some(other) => xattr.value = other.value.clone(),
                    None if filter.includes(&xattr.name) => numbers.push(position as u32 + 1),
                    None => {}
                }
            }
            if numbers.is_empty() || !self.parameters.has_content {
                state.sets[number] = Some(set);
            } else {
                state.requests.push_back(Request {
                    index: entry.index,
                    set_number: number,
                    set,
                    numbers: numbers.clone(),
                });
                outbox.push(Outgoing::Item(
                    ItemHeader::new(entry.index, ItemFlags::XATTRS),
                    numbers,
                ));
            }
        }
    }

    /// Returns the attributes of `path` in the destination, or none if they cannot be read.
    fn read_existing_xattrs(&self, path: &[u8]) -> Vec<Xattr> {
        let Some(mut directory) = self.destination.clone() else {
            return Vec::new();
        };
        let mut names = path.split(|&byte| byte == b'/');
        let name = names
            .next_back()
            .filter(|name| !name.is_empty())
            .unwrap_or(b".");
        for parent_name in names {
            directory = directory.resolve_child(parent_name);
        }
        let xattrs = (directory.open())
            .and_then(|handle| Node::Entry(handle.as_fd(), name).read_xattrs(|_| true));
        xattrs.unwrap_or_default()
    }

    /// Reads the values in the reply for `index`. It has none unless they were requested.
    pub(super) fn read_values(&self, input: &mut Input, index: u32) -> Result<(), Error> {
        let request = lock_mutex(&self.state)
            .requests
            .pop_front_if(|request| request.index == index);
        let unrequested_error = |number| {
            Error::protocol(format_args!(
                "extended attribute {number} of index {index} was not requested"
            ))
        };
        let Some(mut request) = request else {
            return read_requested_numbers(input, |_, number| Err(unrequested_error(number)));
        };
        let listed_len = request.set.len;
        let mut expected_numbers: BTreeSet<u32> = request.numbers.into_iter().collect();
        read_requested_numbers(input, |input, number| {
            if !expected_numbers.remove(&number) {
                return Err(unrequested_error(number));
            }
            request.set.read_value(input, number as usize - 1)
        })?;
        // The digest would otherwise be written as the value.
        if let Some(number) = expected_numbers.first() {
            return Err(Error::protocol(format_args!(
                "the reply for index {index} lacks extended attribute {number}"
            )));
        }
        let mut state = lock_mutex(&self.state);
        state.total_value_len += request.set.len - listed_len;
        if state.total_value_len > MAX_TOTAL_VALUE_LEN {
            return Err(Error::protocol(
                "the distinct values of extended attributes exceed 2 GiB",
            ));
        }
        state.sets[request.set_number] = Some(request.set);
        Ok(())
    }

    pub(super) fn is_complete(&self, number: u32) -> bool {
        lock_mutex(&self.state).sets[number as usize].is_some()
    }

    /// Adds the attributes of the complete set `number` to `xattrs`, and sorts them.
    pub(super) fn add_xattrs(&self, number: u32, xattrs: &mut Vec<Xattr>) {
        let state = lock_mutex(&self.state);
        let set = state.sets[number as usize]
            .iter()
            .flat_map(|set| &set.xattrs);
        // ACLs have their own encoding, in which their IDs are mapped.
        xattrs.extend(set.filter(|xattr| !is_acl(&xattr.name)).cloned());
        xattrs.sort_by(|first, second| first.name.cmp(&second.name));
    }
}
