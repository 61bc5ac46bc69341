//go:build deploy

package deploy

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/issuer"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// These are in everything-values.yaml.
var (
	pushSubscription = sandbox.SubscriptionName("refunds-ferry")
	pushListener     = config.PushListener{URL: "https://ferry.example.com/in/", ServiceAccount: "push@sandbox.iam.gserviceaccount.com"}
)

func TestOnlyThePushPortIsExposed(t *testing.T) {
	t.Parallel()
	rendered := render(t, everything)
	pod, service := rendered.workload(t).Spec.Template, rendered.forPush().find(t, "Service")
	if ports := service.Spec.Ports; len(ports) != 1 || pod.Spec.Containers[0].port(ports[0].TargetPort) != 8443 {
		t.Errorf("the push Service has the ports %v", ports)
	}
	if !service.Spec.Selector.picks(pod.Metadata) || service.Spec.Selector.picks(rendered.find(t, "Pod").Metadata) {
		t.Errorf("the push Service's selector is %v", service.Spec.Selector)
	}
	if rendered.find(t, "ServiceMonitor").Spec.Selector.picks(service.Metadata) {
		t.Error("the ServiceMonitor picks the push Service")
	}
	if port := rendered.find(t, "BackendConfig").Spec.HealthCheck.Port; port != pod.Spec.Containers[0].port("http") {
		t.Errorf("GKE's health check asks port %d", port)
	}

	rules := render(t, everything, "--set=push.gke=false,networkPolicy.pushFrom=null").find(t, "NetworkPolicy").Spec.Ingress
	var open []string
	for _, rule := range rules {
		if len(rule.From) == 0 {
			open = append(open, fmt.Sprint(rule.Ports))
		}
	}
	if !slices.Equal(open, []string{"[{push}]"}) {
		t.Errorf("the NetworkPolicy opens %v to anyone", open)
	}
}

func TestIngressCoversTheEndpoints(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"https://ferry.example.com":           "ferry.example.com/projects",
		"https://Ferry.example.com:8443/a/b/": "ferry.example.com/a/b/projects",
	} {
		rule := render(t, everything, "--set=config.push.url="+url).find(t, "Ingress").Spec.Rules[0]
		if got := rule.Host + rule.HTTP.Paths[0].Path; got != want {
			t.Errorf("%s gives %s, want %s", url, got, want)
		}
	}
}

func TestPushedPodsOutlastTheirPlaceInTheService(t *testing.T) {
	t.Parallel()
	for version, want := range map[string][2]int{"1.29.9": {0, 105}, "1.30.1-gke.100": {15, 120}} {
		pod := render(t, everything, "--kube-version="+version).workload(t).Spec.Template.Spec
		if got := [2]int{pod.Containers[0].Lifecycle.PreStop.Sleep.Seconds, pod.GraceSeconds}; got != want {
			t.Errorf("Kubernetes %s: the delay and the grace period are %v, want %v", version, got, want)
		}
	}
}

func TestPushAndJobsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"set push.enabled":              {everything, "--set=push.enabled=false"},
		"nothing would lead Pub/Sub":    {minimal, "--set=config.defaults.pubsub.Delivery=Push"},
		"nothing would listen":          {minimal, "--set=push.enabled=true"},
		"give config.push.listen":       {everything, "--set=config.push.listen=:9500"},
		"its host from config.push.url": {everything, "--set=config.push.url=https://192.0.2.1/"},
		"set config.push.listen":        {everything, "--set=extraEnv[0].name=TOPICFERRY_PUSH_LISTEN"},
		"no pod for Pub/Sub to push to": {everything, hourly},
		"alerts is for pods that run":   {minimal, hourly, "--set=alerts.enabled=true"},
		"autoscaling is for pods":       {minimal, hourly, "--set=autoscaling.kind=hpa"},
	} {
		_, err := template(t, args...)
		wantRefusal(t, err, want)
	}
}

// preparePush makes what the push route needs, and returns the address of its keys.
func preparePush(t *testing.T, brokers *rig.Rig) string {
	t.Helper()
	keys, err := issuer.Start()
	rig.Must(t, err)
	t.Cleanup(keys.Close)
	brokers.PubSub.SetPushIssuer(keys)
	brokers.KafkaTopic("refunds", 1)
	brokers.PubSubTopic("refunds")
	rig.Must(t, brokers.PubSub.CreateSubscription(&pubsubpb.Subscription{
		Name: pushSubscription, Topic: sandbox.TopicName("refunds"), EnableMessageOrdering: true,
		PushConfig: &pubsubpb.PushConfig{
			PushEndpoint: pushListener.Endpoint(pushSubscription),
			AuthenticationMethod: &pubsubpb.PushConfig_OidcToken_{
				OidcToken: &pubsubpb.PushConfig_OidcToken{ServiceAccountEmail: pushListener.ServiceAccount},
			},
		},
	}))
	return keys.KeysURL()
}

// pushOneMessage leads the sandbox to the pod as the Ingress and the Service would.
func (r release) pushOneMessage(t *testing.T) {
	t.Helper()
	rule, service := r.rendered.find(t, "Ingress").Spec.Rules[0], r.rendered.forPush().find(t, "Service")
	path, port := rule.HTTP.Paths[0], service.Spec.Ports[0]
	if !strings.HasPrefix(pushListener.Endpoint(pushSubscription), "https://"+rule.Host+path.Path+"/") ||
		path.Backend.Service.Name != service.Metadata.Name || path.Backend.Service.Port.Name != port.Name {
		t.Fatalf("the Ingress does not lead the endpoint to the Service: %v", rule)
	}
	server := r.brokers.PubSub
	rig.Must(t, server.RoutePush(rule.Host, "https://"+r.bridge.address(port.TargetPort)))
	rig.Must(t, server.Publish(sandbox.TopicName("refunds"), &pubsubpb.PubsubMessage{Data: []byte("v")}))
	r.bridge.await(t, func() error {
		if stats := server.PushStats(pushSubscription); stats.Acked == 0 {
			return fmt.Errorf("pushes were answered with %v", stats.Answers)
		}
		return nil
	})
}

// tlsSecret borrows the certificate of Go's test server.
func tlsSecret(t *testing.T) map[string]string {
	t.Helper()
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	rig.Must(t, err)
	return map[string]string{
		"tls.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		"tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}
