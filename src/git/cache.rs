//! A cache of git's answers about commits and trees. Those are immutable, so no entry goes stale.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::trees::{TreeEdits, TreeListing};
use crate::model::ids::ObjectId;

#[derive(Default)]
pub struct GitCache {
    /// The tree of each commit.
    pub trees: RefCell<HashMap<ObjectId, ObjectId>>,
    /// The edits from the first tree to the second.
    pub edits: RefCell<HashMap<(ObjectId, ObjectId), TreeEdits>>,
    pub last_listing: RefCell<Option<(ObjectId, Rc<TreeListing>)>>,
    /// Each entry is a tree, some edits, and the tree that results from applying them.
    edited: RefCell<Vec<(ObjectId, TreeEdits, ObjectId)>>,
}

impl GitCache {
    /// The cached result of applying `edits` to `tree`.
    pub fn edited_tree(&self, tree: &ObjectId, edits: &TreeEdits) -> Option<ObjectId> {
        for ((from, to), difference) in self.edits.borrow().iter() {
            if from == tree && difference == edits {
                return Some(to.clone());
            }
        }
        for (from, applied, to) in self.edited.borrow().iter() {
            if from == tree && applied == edits {
                return Some(to.clone());
            }
        }
        None
    }

    pub fn note_edited_tree(&self, tree: &ObjectId, edits: &TreeEdits, result: &ObjectId) {
        let entry = (tree.clone(), edits.clone(), result.clone());
        self.edited.borrow_mut().push(entry);
    }
}
