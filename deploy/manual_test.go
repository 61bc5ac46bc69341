//go:build deploy

package deploy

import (
	"regexp"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const manualFile = "../docs/guide/deploying.md"

func TestTheManualsExampleWorks(t *testing.T) {
	t.Parallel()
	manual := readFile(t, manualFile)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(blocks) != 3 {
		t.Fatalf("want a config, values and those for push, found %d YAML blocks", len(blocks))
	}
	rendered := render(t, "--set-file=config="+tempFile(t, blocks[0][1]), "--values", tempFile(t, blocks[1][1]))
	cfg, err := config.Parse(manualFile, []byte(rendered.file(t, "topicferry.yaml")))
	rig.Must(t, err)

	render(t, everything, "--values", tempFile(t, blocks[2][1]))

	pod := rendered.workload(t).Spec.Template.Spec
	secrets := pod.Containers[0].VolumeMounts[1].MountPath
	if cfg.Kafka.TLS.CAFile != secrets+"/ca.pem" || cfg.Kafka.SASL.PasswordFile != secrets+"/password" {
		t.Errorf("the config does not point into %s", secrets)
	}
	if !strings.Contains(manual, "/"+pod.ServiceAccountName+"]") {
		t.Errorf("the Workload Identity binding does not name the account %s", pod.ServiceAccountName)
	}
}
