package iam

// The roles that Pub/Sub needs to export a subscription to BigQuery or to Cloud Storage.
const (
	TableEditor   = "roles/bigquery.dataEditor"
	ObjectCreator = "roles/storage.objectCreator"
	BucketReader  = "roles/storage.legacyBucketReader"
)
