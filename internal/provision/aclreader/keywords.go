package aclreader

import (
	"fmt"
	"strings"

	"github.com/topicferry/topicferry/mapping/acl"
)

var (
	resourceTypes = []acl.ResourceType{acl.Topic, acl.Group, acl.Cluster, "TRANSACTIONAL_ID", "DELEGATION_TOKEN", "USER"}
	permissions   = []acl.Permission{acl.Allow, acl.Deny}
	operations    = []acl.Operation{
		acl.All, acl.Read, acl.Write, acl.Describe, "CREATE", "DELETE", "ALTER", "CLUSTER_ACTION", "DESCRIBE_CONFIGS", "ALTER_CONFIGS",
		"IDEMPOTENT_WRITE", "CREATE_TOKENS", "DESCRIBE_TOKENS", "TWO_PHASE_COMMIT",
	}
)

// keyword finds a word however it is cased or joined, as in DESCRIBE_CONFIGS and DescribeConfigs.
func keyword[Word ~string](what, word string, known []Word) (Word, error) {
	joined := strings.ReplaceAll(word, "_", "")
	for _, candidate := range known {
		if strings.EqualFold(joined, strings.ReplaceAll(string(candidate), "_", "")) {
			return candidate, nil
		}
	}
	return "", fmt.Errorf("%s is not %s; expected one of %v", excerpt(word), what, known)
}

func patternOf(word string) (acl.Pattern, error) {
	if strings.EqualFold(word, "prefix") { // Strimzi's word
		return acl.Prefixed, nil
	}
	return keyword("a pattern type", word, []acl.Pattern{acl.Literal, acl.Prefixed})
}

// excerpt quotes the start of someone's text.
func excerpt(text string) string {
	const most = 80
	if len(text) > most {
		return fmt.Sprintf("%.*q...", most, text)
	}
	return fmt.Sprintf("%q", text)
}
