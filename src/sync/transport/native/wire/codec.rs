//! Applies the wire format to a field that is marked `#[serde(with = "codec")]`, also through
//! `Vec`, `Option` and `Box`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A type's encoding in the native protocol, which is independent of its own serde implementation.
pub(in crate::sync::transport::native) trait WireFormat:
    Sized
{
    fn encode<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error>;
    fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error>;
}

pub(in crate::sync::transport::native) fn serialize<T: WireFormat, S: Serializer>(
    value: &T,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    value.encode(serializer)
}

pub(in crate::sync::transport::native) fn deserialize<'de, T: WireFormat, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::decode(deserializer)
}

/// Implements [`WireFormat`] for each `Type => RemoteDefinition`.
macro_rules! impl_wire_format {
    ($($type:ty => $definition:ty,)+) => {$(
        impl codec::WireFormat for $type {
            fn encode<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                <$definition>::serialize(self, serializer)
            }

            fn decode<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$definition>::deserialize(deserializer)
            }
        }
    )+};
}
pub(super) use impl_wire_format;

struct Encoded<'a, T>(&'a T);

impl<T: WireFormat> Serialize for Encoded<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.encode(serializer)
    }
}

struct Decoded<T>(T);

impl<'de, T: WireFormat> Deserialize<'de> for Decoded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::decode(deserializer).map(Self)
    }
}

impl<T: WireFormat> WireFormat for Vec<T> {
    fn encode<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter().map(Encoded))
    }

    fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let elements = Vec::<Decoded<T>>::deserialize(deserializer)?;
        // Both element types have the same layout, so `collect` reuses the allocation.
        Ok(elements.into_iter().map(|element| element.0).collect())
    }
}

impl<T: WireFormat> WireFormat for Option<T> {
    fn encode<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_ref().map(Encoded).serialize(serializer)
    }

    fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<Decoded<T>>::deserialize(deserializer)?.map(|value| value.0))
    }
}

impl<T: WireFormat> WireFormat for Box<T> {
    fn encode<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::encode(self, serializer)
    }

    fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::decode(deserializer).map(Box::new)
    }
}

impl<T: WireFormat> WireFormat for (T, u64) {
    fn encode<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (Encoded(&self.0), self.1).serialize(serializer)
    }

    fn decode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (Decoded(value), count) = Deserialize::deserialize(deserializer)?;
        Ok((value, count))
    }
}
