package schema

import "strings"

// A key names a schema by its ID and the subject that is being read. An ID alone is not enough,
// because each of a registry's contexts counts from 1.
type key struct {
	subject string
	Ref
}

// contextOf returns the start of a subject that names its context, as in ":.eu:". It is empty if the subject names none.
func contextOf(subject string) string {
	name, qualified := strings.CutPrefix(subject, ":.")
	if !qualified {
		return ""
	}
	name, _, _ = strings.Cut(name, ":")
	return ":." + name + ":"
}

// resolveSubject returns the subject that a schema under parent means by a reference, which is in its own context unless it names one.
func resolveSubject(parent, reference string) string {
	if contextOf(reference) != "" {
		return reference
	}
	return contextOf(parent) + reference
}
