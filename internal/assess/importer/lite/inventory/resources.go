package inventory

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/topicferry/topicferry/internal/assess/importer"
)

// The kinds of resource, as their full names spell them.
const (
	topics        = "topics"
	subscriptions = "subscriptions"
	reservations  = "reservations"
)

var (
	fullName    = regexp.MustCompile(`(?i)^(?://pubsublite\.googleapis\.com/)?projects/([^/]*)/locations/([^/]+)/(topics|subscriptions|reservations)/([^/]+)$`)
	pubSubTopic = regexp.MustCompile(`^(?:projects/([^/]+)/topics/)?([^/]+)$`)
)

const whatToGive = "give what gcloud pubsub lite-topics, lite-subscriptions or lite-reservations list prints with --format=json"

// readDocument takes a resource as the API describes it, a list of those, the API's reply to a listing, or Terraform's state.
func (r *reader) readDocument(n *node) {
	switch {
	case n.text == "" && len(n.fields) == 0:
		for _, item := range n.items {
			r.readDocument(item)
		}
	case n.at("terraform_version") != nil || n.at("format_version") != nil:
		r.readState(n)
	case n.at("name") != nil:
		kind, name, ok := parseName(n.at("name").value())
		if !ok {
			r.fail(n.at("name").place, quote(n.at("name").value())+" is not the full name of a Lite resource", whatToGive)
			return
		}
		r.add(kind, name, n)
	case cmp.Or(n.at(topics), n.at(subscriptions), n.at(reservations)) != nil:
		for _, kind := range []string{topics, subscriptions, reservations} {
			if listed := n.at(kind); listed != nil {
				r.readDocument(listed)
			}
		}
		if next := n.at("nextPageToken"); next.value() != "" {
			r.warn(next.place, "this reply is one page of several", "give the other pages too")
		}
	default:
		r.fail(n.place, "this is not a Lite topic, subscription or reservation", whatToGive+", or a file whose name ends in .tf")
	}
}

func parseName(text string) (kind string, name Name, ok bool) {
	parts := fullName.FindStringSubmatch(text)
	if parts == nil {
		return "", Name{}, false
	}
	return strings.ToLower(parts[3]), Name{Project: projectOf(parts[1]), Location: strings.ToLower(parts[2]), ID: parts[4]}, true
}

// projectOf also takes the stand-in for a data source's project number.
func projectOf(text string) string {
	return strings.ToLower(standIn.ReplaceAllString(strings.TrimPrefix(text, "projects/"), "$1"))
}

// add reads the settings, which the API and Terraform lay out alike.
func (r *reader) add(kind string, name Name, n *node) {
	resource := Resource{Name: name, Place: n.at("name").place}
	switch {
	case r.count() >= maxResources:
		r.fail(importer.Place{File: n.place.File}, fmt.Sprintf("there are more than %d resources", maxResources), "import one project or region at a time")
	case name.Project != "" && !projectName.MatchString(name.Project):
		r.fail(resource.Place, quote(name.Project)+" is neither a project's ID nor its number", "correct it")
	case !resourceID.MatchString(name.ID): // No ID may pass for a flag in a command, or break out of the comment above it.
		r.fail(resource.Place, quote(name.ID)+" cannot be the ID of a Lite resource",
			"start with a letter, and use up to 255 letters, digits and - _ . ~ + %")
	case !IsLocation(name.Location):
		r.fail(resource.Place, quote(name.Location)+" is neither a zone nor a region", "write one such as us-central1-a")
	case kind == topics:
		r.Topics = append(r.Topics, r.topic(resource, n))
	case kind == subscriptions:
		r.Subscriptions = append(r.Subscriptions, r.subscription(resource, n))
	default:
		r.Reservations = append(r.Reservations, Reservation{resource, r.required(n, math.MaxInt32, "throughputCapacity")})
	}
}

func (r *reader) topic(resource Resource, n *node) Topic {
	const mostMiB, publishPerScale, subscribePerScale = 1 << 10, 4, 8
	scale := r.number(n, mostMiB, "partitionConfig", "scale")
	beside := Name{Project: resource.Name.Project, Location: resource.Name.Region()}
	return Topic{
		Resource:       resource,
		Partitions:     r.required(n, math.MaxInt32, "partitionConfig", "count"),
		PublishMiB:     cmp.Or(r.number(n, mostMiB, "partitionConfig", "capacity", "publishMibPerSec"), scale*publishPerScale),
		SubscribeMiB:   cmp.Or(r.number(n, mostMiB, "partitionConfig", "capacity", "subscribeMibPerSec"), scale*subscribePerScale),
		PartitionBytes: r.required(n, 1<<53, "retentionConfig", "perPartitionBytes"),
		Period:         r.period(n.at("retentionConfig", "period")),
		Reservation:    r.reference(n.at("reservationConfig", "throughputReservation"), reservations, beside),
	}
}

func (r *reader) subscription(resource Resource, n *node) Subscription {
	sub := Subscription{Resource: resource, Topic: r.reference(n.at("topic"), topics, resource.Name)}
	if n.at("topic").value() == "" {
		r.fail(resource.Place, "the subscription names no topic", "save it with all its fields")
	}
	export := n.at("exportConfig")
	if export == nil || len(export.fields) == 0 {
		return sub
	}
	destination := pubSubTopic.FindStringSubmatch(export.at("pubsubConfig", "topic").value())
	if destination == nil {
		r.fail(export.place, "exportConfig.pubsubConfig.topic is not a Pub/Sub topic", "write projects/PROJECT/topics/NAME")
		return sub
	}
	sub.Export = Export{
		Project: cmp.Or(projectOf(destination[1]), resource.Name.Project), Topic: destination[2],
		DeadLetters: r.reference(export.at("deadLetterTopic"), topics, resource.Name).ID,
		State:       strings.ToUpper(cmp.Or(export.at("currentState").value(), export.at("desiredState").value(), "ACTIVE")),
	}
	return sub
}

// reference reads a full name, or the ID of a resource in the same project and location as beside.
func (r *reader) reference(n *node, kind string, beside Name) Name {
	text := n.value()
	found, name, isFull := parseName(text)
	switch {
	case text == "":
		return Name{}
	case isFull && found == kind:
		// Lite has no references between projects, so this is the same one, however it is spelled.
		name.Project = beside.Project
		return name
	case strings.Contains(text, "/"):
		r.fail(n.place, quote(text)+" is neither an ID nor a full name", "write projects/PROJECT/locations/LOCATION/"+kind+"/ID")
	}
	beside.ID = text
	return beside
}

// number returns zero for one that is left out. JSON may write a whole number as text, or with an exponent.
func (r *reader) number(parent *node, most int64, keys ...string) int64 {
	n := parent.at(keys...)
	if n.isEmpty() {
		return 0
	}
	number, err := strconv.ParseFloat(n.value(), 64)
	if err != nil || number != math.Trunc(number) || number < 0 || number > float64(most) {
		r.fail(n.place, fmt.Sprintf("%s is %s", strings.Join(keys, "."), quote(n.value())), fmt.Sprintf("write a whole number up to %d, in digits", most))
		return -1
	}
	return int64(number)
}

func (r *reader) required(parent *node, most int64, keys ...string) int64 {
	number := r.number(parent, most, keys...)
	if number == 0 {
		r.fail(parent.at("name").place, strings.Join(keys, ".")+" is missing or 0", "save the resource with all its fields")
	}
	return number
}

func (r *reader) period(n *node) time.Duration {
	if n.isEmpty() {
		return 0
	}
	text := strings.ToLower(n.value())
	if n.at("seconds") != nil { // as client libraries print a Duration
		text = n.at("seconds").value() + "s"
	}
	period, err := time.ParseDuration(text)
	if err != nil || period < 0 {
		r.fail(n.place, "retentionConfig.period is "+quote(n.value()), "write a number of seconds, such as 604800s")
	}
	return period
}

// terraformKinds are the kinds of resource by their Terraform types.
var terraformKinds = map[string]string{
	"google_pubsub_lite_topic":        topics,
	"google_pubsub_lite_subscription": subscriptions,
	"google_pubsub_lite_reservation":  reservations,
}

// readState takes a state file, or what terraform show -json prints of a state or a plan.
func (r *reader) readState(n *node) {
	r.readStateModule(cmp.Or(n.at("values", "root_module"), n.at("prior_state", "values", "root_module"), n.at("planned_values", "root_module"), n))
}

func (r *reader) readStateModule(module *node) {
	for _, resource := range module.at("resources").list() {
		kind := terraformKinds[resource.at("type").value()]
		if kind == "" {
			continue
		}
		if values := resource.at("values"); values != nil {
			r.addTerraform(kind, values)
		}
		for _, instance := range resource.at("instances").list() {
			r.addTerraform(kind, cmp.Or(instance.at("attributes"), instance))
		}
	}
	for _, child := range module.at("child_modules").list() {
		r.readStateModule(child)
	}
}

// addTerraform names a resource from its attributes, and returns that name.
func (r *reader) addTerraform(kind string, n *node) Name {
	id := n.at("name").value()
	if id == "" || strings.Contains(id, "/") {
		r.fail(n.place, "the resource's name is "+quote(id), "write its ID alone")
		return Name{}
	}
	_, name, applied := parseName(n.at("id").value())
	if !applied {
		name = Name{Project: projectOf(n.at("project").value()), Location: r.locationOf(kind, n), ID: id}
	}
	if name.Location == "" {
		r.fail(n.place, "neither the resource nor its provider says where it is", "give its zone or region with --location")
		return name
	}
	r.add(kind, name, n)
	return name
}

// locationOf goes by zone, which is also where the provider takes the region of a regional topic from.
func (r *reader) locationOf(kind string, n *node) string {
	zone, region := strings.ToLower(cmp.Or(n.at("zone").value(), r.options.Location)), strings.ToLower(n.at("region").value())
	if kind == reservations {
		return cmp.Or(region, Name{Location: zone}.Region())
	}
	if zone == "" && region != "" {
		r.warn(n.place, "the resource has a region and no zone, so it is taken to be regional", "if it is zonal, give its zone with --location")
	}
	return cmp.Or(zone, region)
}
