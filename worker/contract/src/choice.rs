//! Settings that take one of a few words.

/// Defines an enum that is read in any case and shown in its documented spelling.
#[macro_export]
macro_rules! choice {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident $(or $alias:literal)*,)+
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $visibility enum $name { $($(#[$variant_meta])* $variant,)+ }

        impl $name {
            /// The documented spellings.
            pub const NAMES: &[&str] = &[$(stringify!($variant)),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(Self::NAMES[*self as usize])
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::value::InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let word = $crate::value::clean(text).replace([' ', '-', '_'], "");
                $(if [stringify!($variant) $(, $alias)*].iter().any(|name| name.eq_ignore_ascii_case(&word)) {
                    return Ok(Self::$variant);
                })+
                Err($crate::value::InvalidValue(format!("use one of {}", Self::NAMES.join(", "))))
            }
        }
    };
}

choice! {
    /// The least severe events that are logged.
    pub enum LogLevel {
        /// Everything.
        Trace,
        /// Detail for finding a fault.
        Debug,
        /// Start-up and changes of state.
        Information or "Info",
        /// Trouble that the worker works around.
        Warning or "Warn",
        /// Trouble that needs a person.
        Error,
        /// The same as `Error`.
        Critical or "Fatal",
        /// Nothing.
        None or "Off",
    }
}

choice! {
    /// Where bodies are kept.
    pub enum BodyStorageType {
        /// Nowhere.
        None,
        /// In each message's document.
        Database or "Inline",
        /// In Azure Blob Storage.
        Blob or "AzureBlob" or "AzureBlobStorage",
        /// In Amazon S3, or another server that speaks its protocol.
        S3 or "AmazonS3" or "AWSS3",
    }
}

impl BodyStorageType {
    /// `Blob` or `S3`, if bodies are uploaded in batches to one of the two.
    pub fn object_storage(self) -> Option<ArchiveType> {
        match self {
            Self::None | Self::Database => None,
            Self::Blob => Some(ArchiveType::Blob),
            Self::S3 => Some(ArchiveType::S3),
        }
    }
}

choice! {
    /// Where the segments of sealed messages are kept.
    #[derive(Hash)]
    pub enum ArchiveType {
        /// In MongoDB.
        Database,
        /// In Azure Blob Storage.
        Blob or "AzureBlob" or "AzureBlobStorage",
        /// In Amazon S3, or another server that speaks its protocol.
        S3 or "AmazonS3" or "AWSS3",
    }
}

choice! {
    /// What answers lists and searches.
    pub enum SearchEngine {
        /// The workers' own index, which they keep in MongoDB.
        Worker,
        /// MongoDB's text index and B-trees.
        Database,
        /// Its B-trees alone: lists, and searches by id.
        None,
    }
}

choice! {
    /// How the routes that ServicePulse uses read a search.
    pub enum SearchSyntax {
        /// As ServiceControl does: any one of the words must match.
        Simple,
        /// As the query language.
        Query,
    }
}

choice! {
    /// A product that speaks MongoDB's protocol.
    pub enum Product {
        /// Whichever is detected.
        Auto,
        /// MongoDB Community.
        MongoDBCommunity or "MongoDB" or "Community",
        /// MongoDB Enterprise.
        MongoDBEnterprise or "Enterprise",
        /// MongoDB Atlas.
        Atlas or "MongoDBAtlas",
        /// Azure DocumentDB, or the open-source engine behind it.
        AzureDocumentDB or "Azure",
        /// An instance-based cluster of Amazon DocumentDB.
        AmazonDocumentDB or "Amazon" or "AWSDocumentDB",
        /// An elastic cluster of Amazon DocumentDB.
        AmazonDocumentDBElastic or "AmazonElastic",
        /// Any other; only what all products offer is used.
        Unknown,
    }
}

choice! {
    /// Who sets the number of workers.
    pub enum ScalingMode {
        /// The operator.
        Auto or "Automatic",
        /// A person or another autoscaler.
        External or "Manual",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_read_in_any_case_and_by_its_aliases() {
        assert_eq!(" WARN\n".parse(), Ok(LogLevel::Warning));
        assert_eq!("information".parse::<LogLevel>().unwrap().to_string(), "Information");
        assert!("loud".parse::<LogLevel>().unwrap_err().0.starts_with("use one of Trace, Debug"));
    }
}
