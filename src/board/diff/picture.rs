//! The old and the new version of a changed image.

use anyhow::Result;
use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde::Deserialize;

use super::index::ChangedFile;
use super::source::Which;
use crate::board::visit::Visit;
use crate::model::error::bad_input;
use crate::model::text::printable;

const MAX_BYTES: u64 = 16 << 20;

/// The formats that a browser shows and that can hold no script.
#[derive(Clone, Copy, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Format {
    Png,
    #[strum(to_string = "jpeg", serialize = "jpg")]
    Jpeg,
    Gif,
    Webp,
    Avif,
    Bmp,
}

/// `None` unless the file is an image whose contents have changed.
pub fn both_versions(file: &ChangedFile) -> Option<Markup> {
    let (_, extension) = file.path.rsplit_once('.')?;
    let format: Format = extension.parse().ok()?;
    let (address, blobs) = (file.pictures.as_ref()?, file.blobs.as_ref()?);
    let versions = ["Before", "After"].into_iter().zip(blobs);
    // git names the missing side of a new or a deleted file with zeros.
    let versions = versions.filter(|(_, blob)| blob.contains(|digit| digit != '0'));
    Some(html! {
        .pictures {
            @for (label, blob) in versions {
                figure {
                    figcaption.small.muted { (label) }
                    img src={ (address) "&format=" (format) "&blob=" (blob) } loading="lazy" alt={ (label) ": " (printable(&file.path)) };
                }
            }
        }
    })
}

#[derive(Deserialize)]
pub struct Picture {
    part: usize,
    blob: String,
    format: Format,
}

pub async fn serve(
    visit: Visit,
    (Query(which), Query(picture)): (Query<Which>, Query<Picture>),
) -> Result<Response> {
    let (changes, change) = which.change(&visit).await?;
    let is_an_id = picture.blob.chars().all(|digit| digit.is_ascii_hexdigit());
    let part = change.parts().get(picture.part).filter(|_| is_an_id);
    let part = part.ok_or_else(|| bad_input!("The change has no such picture."))?;
    let reader = changes.reader_of(&change, part).await?;
    let content = reader.blob(&picture.blob, MAX_BYTES).await?;
    let kind = format!("image/{}", picture.format);
    Ok(([(CONTENT_TYPE, kind)], content).into_response())
}
