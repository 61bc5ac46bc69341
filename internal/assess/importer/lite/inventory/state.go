package inventory

import (
	"cmp"
	"strings"
)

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
