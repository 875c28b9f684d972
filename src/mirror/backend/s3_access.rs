//! The credentials for S3. The type exists even without the `s3` feature.

/// The credentials and the default settings for an S3-compatible service. No other source of
/// credentials is searched.
#[derive(Clone)]
pub struct S3Access {
    /// The service's URL, for a location that has no `endpoint` setting. If neither is set, a key
    /// that Amazon issued is used with Amazon's endpoint, and any other key is an error.
    pub endpoint: Option<String>,
    /// The region, such as `eu-west-1`, for a location that has no `region` setting.
    pub region: String,
    /// The access key ID.
    pub key: String,
    /// The secret access key.
    pub secret: String,
    /// The session token of a temporary key.
    pub token: Option<String>,
}
