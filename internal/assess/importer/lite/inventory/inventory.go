// Package inventory reads descriptions of Pub/Sub Lite resources: gcloud's output, the REST API's replies, and Terraform's
// configuration and state. It does no I/O.
package inventory

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/importer"
)

// maxResources is more than a config of the largest size can hold.
const maxResources = 10_000

// Options supply what the files may not say.
type Options struct {
	// Project is the ID of the project of a resource that names none, unless the other resources agree on one.
	Project string
	// ProjectIDs gives the IDs of projects by their numbers.
	ProjectIDs map[string]string
	// Location is the zone or region of a Terraform resource that has no zone.
	Location string
}

// An Inventory holds each resource once, in the order of their names.
type Inventory struct {
	Topics        []Topic
	Subscriptions []Subscription
	Reservations  []Reservation
	Warnings      []config.Diagnostic
}

// A Name identifies a resource among those of its kind.
type Name struct {
	// Project is an ID or a number.
	Project string
	// Location is a zone or a region.
	Location string
	ID       string
}

var (
	zoneName     = regexp.MustCompile(`^([a-z]+(?:-[a-z]+)+\d+)-[a-z]$`)
	locationName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+\d+(-[a-z])?$`)
	resourceID   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._~+%-]{0,254}$`)
	projectName  = regexp.MustCompile(`^[a-z0-9][a-z0-9_.:-]*$`)
)

// IsLocation reports whether text is the name of a zone or a region.
func IsLocation(text string) bool { return locationName.MatchString(text) }

// IsNumber reports whether a project is named by its number.
func IsNumber(project string) bool { return project != "" && strings.Trim(project, "0123456789") == "" }

// Region is the location itself, or the region of a zone.
func (n Name) Region() string { return zoneName.ReplaceAllString(n.Location, "$1") }

func (n Name) String() string { return n.Project + "/" + n.Location + "/" + n.ID }

func (n Name) compare(other Name) int {
	return cmp.Or(cmp.Compare(n.ID, other.ID), cmp.Compare(n.Location, other.Location), cmp.Compare(n.Project, other.Project))
}

// Warning returns a warning about what is written at a place.
func Warning(at importer.Place, message, cure string) config.Diagnostic {
	return config.Diagnostic{Severity: config.SeverityWarning, File: at.File, Line: at.Line, Message: message, Cure: cure}
}

// A Resource is what all kinds have in common.
type Resource struct {
	Name  Name
	Place importer.Place
}

// A Topic is a Lite topic.
type Topic struct {
	Resource
	Partitions int64
	// PublishMiB and SubscribeMiB are each partition's capacity in a second. With a reservation, they may be zero.
	PublishMiB, SubscribeMiB int64
	PartitionBytes           int64
	// Period is zero if only PartitionBytes limits how long messages are kept.
	Period time.Duration
	// Reservation has no ID if the topic has none.
	Reservation Name
}

// A Subscription is a Lite subscription.
type Subscription struct {
	Resource
	Topic Name
	// Export has no Topic on a subscription that clients read.
	Export Export
}

// Export says where a subscription sends its messages.
type Export struct {
	// Project and Topic name a Pub/Sub topic.
	Project, Topic string
	// DeadLetters is the ID of a Lite topic beside the subscription, or empty.
	DeadLetters string
	// State is ACTIVE, PAUSED, PERMISSION_DENIED or NOT_FOUND.
	State string
}

// A Reservation is throughput that the topics of a region share.
type Reservation struct {
	Resource
	Units int64
}

// Read returns what the files describe. Terraform's are told by the endings of their names.
// Its error is a *config.InvalidError with all that it could not read.
func Read(files []importer.File, options Options) (*Inventory, error) {
	r := &reader{options: options, reported: map[config.Diagnostic]bool{}}
	var terraform []importer.File
	for _, file := range files {
		if isTerraform(file.Name) {
			terraform = append(terraform, file)
			continue
		}
		before, failures := r.count(), r.failures
		for _, document := range r.documents(file) {
			r.readDocument(document)
		}
		if r.count() == before && r.failures == failures {
			r.warn(importer.Place{File: file.Name}, "the file holds no Lite resource", "if it should, the command that wrote it failed: run that again")
		}
	}
	r.readTerraform(terraform)
	if len(r.errors) == 0 {
		r.reconcile()
	}
	if len(r.errors) > 0 {
		return nil, &config.InvalidError{Problems: r.errors}
	}
	return &r.Inventory, nil
}

// terraformName is a file's name without the ending that only tells its syntax.
func terraformName(path string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".json")
}

func isTerraform(name string) bool {
	ending := filepath.Ext(terraformName(name))
	return ending == ".tf" || ending == ".tofu" || ending == ".tfvars"
}

// A reader gathers resources and problems, so that one run shows all that needs mending.
type reader struct {
	Inventory
	options Options
	errors  []config.Diagnostic
	// failures also counts the errors that are not listed, as repeats or as too many.
	failures int
	// reported keeps a resource with many instances from repeating a problem.
	reported map[config.Diagnostic]bool
}

func (r *reader) count() int { return len(r.Topics) + len(r.Subscriptions) + len(r.Reservations) }

func (r *reader) fail(at importer.Place, message, cure string) {
	const mostErrors = 50
	r.failures++
	found := Warning(at, message, cure)
	found.Severity = config.SeverityError
	if !r.reported[found] && len(r.errors) < mostErrors {
		r.reported[found] = true
		r.errors = append(r.errors, found)
	}
}

func (r *reader) warn(at importer.Place, message, cure string) {
	if found := Warning(at, message, cure); !r.reported[found] {
		r.reported[found] = true
		r.Warnings = append(r.Warnings, found)
	}
}

// quote shows the start of a value.
func quote(text string) string { return fmt.Sprintf("%.120q", text) }
