//! Converts a task's fields to the property values of its row.

use anyhow::Result;
use serde_json::{Value, json};

use super::Notion;
use super::schema::Column;
use super::shape::Shape;
use crate::config::bindings::SCHEMA_FILE;
use crate::model::error::bad_input;
use crate::model::task::{Links, NewTask, Priority, Task, TaskEdit};

impl Notion {
    pub(super) async fn properties_of(&self, shape: &Shape, task: &NewTask) -> Result<Value> {
        let mut properties = json!({});
        shape
            .tasks
            .title_column()?
            .set(&mut properties, &task.title);
        if let Some(priority) = task.priority {
            set_priority(shape, priority, &mut properties)?;
        }
        set_links(shape, &Links::default(), &task.links, &mut properties)?;
        self.place(shape, task, &mut properties).await?;
        Ok(properties)
    }

    pub(super) async fn edited_properties(
        &self,
        shape: &Shape,
        task: &Task,
        edit: &TaskEdit,
    ) -> Result<Value> {
        let mut properties = json!({});
        if let Some(title) = &edit.title {
            shape.tasks.title_column()?.set(&mut properties, title);
        }
        match (edit.priority, shape.priority()?) {
            (Some(Priority::Number(number)), _) => set_priority(shape, number, &mut properties)?,
            (Some(Priority::Unset), Some(column)) => column.clear(&mut properties),
            _ => {}
        }
        if let Some(links) = &edit.links {
            set_links(shape, &task.links(), links, &mut properties)?;
        }
        if let Some(workplace) = edit.workplace.clone() {
            self.place(
                shape,
                &NewTask {
                    workplace,
                    ..NewTask::default()
                },
                &mut properties,
            )
            .await?;
        }
        Ok(properties)
    }
}

fn set_priority(shape: &Shape, priority: u32, properties: &mut Value) -> Result<()> {
    let column = bound(shape.priority()?, "--priority", "priority")?;
    let option = column
        .options
        .get(priority as usize - 1)
        .or(column.options.last());
    column.set(properties, option.unwrap_or(&priority.to_string()));
    Ok(())
}

/// A link column is required only if the task has or had links of that kind.
fn set_links(shape: &Shape, old: &Links, new: &Links, properties: &mut Value) -> Result<()> {
    if new.after != old.after || (!new.after.is_empty() && shape.blocked_by()?.is_some()) {
        let column = bound(shape.blocked_by()?, "--after", "blocked_by")?;
        column.relate(properties, &new.after);
    }
    if new.on.is_some() || old.on.is_some() {
        builds_on(shape)?.relate(properties, new.on.as_slice());
    }
    Ok(())
}

pub fn builds_on(shape: &Shape) -> Result<&Column> {
    bound(shape.builds_on()?, "a stack", "builds_on")
}

fn bound<'a>(column: Option<&'a Column>, what: &str, key: &str) -> Result<&'a Column> {
    column.ok_or_else(|| {
        bad_input!("{what} needs a column for it; name one as `{key}` in {SCHEMA_FILE}")
    })
}
