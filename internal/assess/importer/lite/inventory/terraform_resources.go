package inventory

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// A shape lists the settings of a block that matter here.
type shape struct {
	name       string
	attributes []string
	blocks     []shape
}

var shapes = map[string]shape{
	topics: {attributes: []string{"name", "project", "region", "zone"}, blocks: []shape{
		{"partition_config", []string{"count"}, []shape{{name: "capacity", attributes: []string{"publish_mib_per_sec", "subscribe_mib_per_sec"}}}},
		{name: "retention_config", attributes: []string{"per_partition_bytes", "period"}},
		{name: "reservation_config", attributes: []string{"throughput_reservation"}},
	}},
	subscriptions: {attributes: []string{"name", "project", "region", "zone", "topic"}},
	reservations:  {attributes: []string{"name", "project", "region", "throughput_capacity"}},
}

// resource adds every instance of a Lite resource to the inventory, and returns what references to it see.
func (m *module) resource(block *hcl.Block) result {
	failures := m.failures
	var value cty.Value
	switch count, forEach := m.attribute(block.Body, "count"), m.attribute(block.Body, "for_each"); {
	case count != nil:
		var instances []cty.Value
		for index := range m.instanceCount(count) {
			if m.failures > failures {
				break
			}
			instances = append(instances, m.instance(block, scope{}.with("count", map[string]cty.Value{"index": cty.NumberIntVal(index)}, result{})))
		}
		value = cty.TupleVal(instances)
	case forEach != nil:
		instances := map[string]cty.Value{}
		for _, each := range m.iterate(forEach, "each", nil) {
			key, err := convert.Convert(each["each"].value.GetAttr("key"), cty.String)
			if err != nil || !key.IsKnown() || key.IsNull() {
				m.failUnknown(forEach, unknown("its keys are not all known text", useState))
			} else if m.failures == failures {
				instances[key.AsString()] = m.instance(block, each)
			}
		}
		value = cty.ObjectVal(instances)
	default:
		value = m.instance(block, nil)
	}
	if m.failures > failures {
		value = cty.DynamicVal
	}
	return result{value: value}
}

func (m *module) instanceCount(attribute *hcl.Attribute) int64 {
	text, ok := m.text(attribute, nil)
	count, err := strconv.ParseInt(text, 10, 64)
	if ok && (err != nil || count < 0 || count > maxResources) {
		m.fail(placeOf(attribute.Range), "count is "+quote(text), fmt.Sprintf("use 0 to %d", maxResources))
		return 0
	}
	return count
}

// iterate returns a scope for each element of a for_each.
func (m *module) iterate(forEach *hcl.Attribute, iterator string, local scope) []scope {
	all := m.evaluate(forEach.Expr, local)
	switch {
	case !all.value.IsKnown():
		m.failUnknown(forEach, all)
		return nil
	case all.value.IsNull() || !all.value.CanIterateElements():
		m.fail(placeOf(forEach.Range), "for_each is neither a map nor a set", "give it one")
		return nil
	}
	var scopes []scope
	for key, value := range all.value.Elements() {
		scopes = append(scopes, local.with(iterator, map[string]cty.Value{"key": key, "value": value}, all))
	}
	return scopes
}

func (m *module) instance(block *hcl.Block, local scope) cty.Value {
	kind := terraformKinds[block.Labels[0]]
	settings := &node{place: placeOf(block.DefRange), fields: map[string]*node{}}
	known := m.fill(settings, block.Body, shapes[kind], local)
	for _, key := range []string{"project", "zone", "region"} {
		hasOwn := settings.at(key).value() != "" || key == "region" && kind != reservations && settings.at("zone").value() != ""
		if inherited := m.providerSetting(block, key); !hasOwn && inherited != nil {
			text, ok := m.text(inherited, nil)
			settings.fields[key], known = &node{place: placeOf(inherited.Range), text: text}, known && ok
		}
	}
	if name := settings.at("name"); standIn.MatchString(name.value()) {
		m.fail(name.place, "name cannot be evaluated: only Terraform knows the project in it", useState)
		known = false
	}
	if !known {
		return cty.DynamicVal
	}
	name := m.addTerraform(kind, settings)
	fields := valuesOf(settings, shapes[kind])
	fields["id"] = cty.StringVal(fmt.Sprintf("projects/%s/locations/%s/%s/%s", name.Project, name.Location, kind, name.ID))
	return cty.ObjectVal(fields)
}

// fill evaluates a body's settings into n, and reports whether all are known.
func (m *module) fill(n *node, body hcl.Body, wanted shape, local scope) bool {
	known := true
	for _, name := range wanted.attributes {
		if attribute := m.attribute(body, name); attribute != nil {
			text, ok := m.text(attribute, local)
			n.fields[fold(name)], known = &node{place: placeOf(attribute.Range), text: text}, known && ok
		}
	}
	for _, inner := range wanted.blocks {
		failures := m.failures
		for i, found := range m.nestedBlocks(body, inner.name, local) {
			child := &node{place: placeOf(found.DefRange), fields: map[string]*node{}}
			if i > 0 {
				m.fail(child.place, "there is more than one "+inner.name, "keep one")
				break
			}
			n.fields[fold(inner.name)], known = child, m.fill(child, found.Body, inner, found.local) && known
		}
		known = known && m.failures == failures
	}
	return known
}

type scopedBlock struct {
	*hcl.Block
	local scope
}

// nestedBlocks returns the blocks of one type, written out or dynamic.
func (m *module) nestedBlocks(body hcl.Body, name string, local scope) []scopedBlock {
	var found []scopedBlock
	for _, block := range m.blocksOf(body, hcl.BlockHeaderSchema{Type: name}) {
		found = append(found, scopedBlock{block, local})
	}
	for _, dynamic := range m.blocksOf(body, hcl.BlockHeaderSchema{Type: "dynamic", LabelNames: []string{"type"}}) {
		if dynamic.Labels[0] != name {
			continue
		}
		forEach, content := m.attribute(dynamic.Body, "for_each"), m.blocksOf(dynamic.Body, hcl.BlockHeaderSchema{Type: "content"})
		if forEach == nil || len(content) != 1 {
			m.fail(placeOf(dynamic.DefRange), "the dynamic block lacks for_each or content", "give it one of each")
			continue
		}
		iterator := name
		if renamed := m.attribute(dynamic.Body, "iterator"); renamed != nil {
			iterator = hcl.ExprAsKeyword(renamed.Expr)
		}
		for _, each := range m.iterate(forEach, iterator, local) {
			found = append(found, scopedBlock{content[0], each})
		}
	}
	return found
}

func (m *module) blocksOf(body hcl.Body, header hcl.BlockHeaderSchema) hcl.Blocks {
	content, _, diagnostics := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{header}})
	m.failOn(diagnostics)
	return content.Blocks
}

// valuesOf lays settings out as Terraform does. Numbers stay text, which HCL converts where it needs one.
func valuesOf(n *node, wanted shape) map[string]cty.Value {
	fields := map[string]cty.Value{}
	for _, name := range wanted.attributes {
		fields[name] = cty.NullVal(cty.String)
		if text := n.at(name).value(); text != "" {
			fields[name] = cty.StringVal(text)
		}
	}
	for _, inner := range wanted.blocks {
		fields[inner.name] = cty.EmptyTupleVal
		if child := n.at(inner.name); child != nil {
			fields[inner.name] = cty.TupleVal([]cty.Value{cty.ObjectVal(valuesOf(child, inner))})
		}
	}
	return fields
}

// providerSetting returns what the provider of a resource or data source sets for key, or nil.
func (m *module) providerSetting(block *hcl.Block, key string) *hcl.Attribute {
	wanted := "google"
	if chosen := m.attribute(block.Body, "provider"); chosen != nil {
		traversal, diagnostics := hcl.AbsTraversalForExpr(chosen.Expr)
		if m.failOn(diagnostics) {
			return nil
		}
		wanted = addressOf(traversal)
	}
	var setting *hcl.Attribute
	for _, provider := range m.providers {
		name := provider.Labels[0]
		if alias := m.attribute(provider.Body, "alias"); alias != nil {
			text, _ := m.text(alias, nil)
			name += "." + text
		}
		if name == wanted {
			setting = cmp.Or(setting, m.attribute(provider.Body, key))
		}
	}
	return setting
}
