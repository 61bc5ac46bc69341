# The same resources as gcloud's three files beside this one. See docs/guide/leaving-lite.md.
provider "google" {
  project = "my-project"
  region  = "us-central1"
  zone    = "us-central1-a"
}

locals {
  gib = 1024 * 1024 * 1024
  topics = {
    clicks = { partitions = 3, bytes = 30 * local.gib, period = null }
    orders = { partitions = 5, bytes = 100 * local.gib, period = "${14 * 24 * 3600}s" }
  }
}

data "google_project" "this" {}

resource "google_pubsub_lite_reservation" "shop" {
  name                = "shop"
  project             = data.google_project.this.number
  throughput_capacity = 8
}

resource "google_pubsub_lite_topic" "all" {
  for_each = local.topics
  name     = each.key
  project  = data.google_project.this.number

  partition_config {
    count = each.value.partitions
    capacity {
      publish_mib_per_sec   = 4
      subscribe_mib_per_sec = 8
    }
  }
  retention_config {
    per_partition_bytes = each.value.bytes
    period              = each.value.period
  }
  reservation_config {
    throughput_reservation = google_pubsub_lite_reservation.shop.name
  }
}

resource "google_pubsub_lite_subscription" "all" {
  for_each = { analytics = "clicks", billing = "orders", shipping = "orders" }
  name     = each.key
  topic    = google_pubsub_lite_topic.all[each.value].name
}
