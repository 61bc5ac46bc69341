//go:build deploy

package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A cluster is kube-apiserver and etcd. It has no controllers and no nodes.
type cluster struct {
	*server
	url, token, kubeconfig string
	client                 *http.Client
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	dir := t.TempDir()
	etcdURL, peerURL := "http://"+freeAddress(t), "http://"+freeAddress(t)
	etcd := exec.Command("etcd", "--data-dir="+filepath.Join(dir, "etcd"),
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	etcd.Env = []string{} // no proxy, no ETCD_* settings
	startServer(t, etcd).await(t, func() error { _, err := get(etcdURL + "/health"); return err })

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	rig.Must(t, err)
	keyFile := tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	address := freeAddress(t)
	host, port, err := net.SplitHostPort(address)
	rig.Must(t, err)
	c := &cluster{url: "https://" + address, token: rand.Text()}
	apiserver := exec.Command("kube-apiserver", "--etcd-servers="+etcdURL, "--cert-dir="+dir,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--endpoint-reconciler-type=none", // it refuses a loopback address
		"--token-auth-file="+tempFile(t, c.token+",admin,1,system:masters\n"), "--authorization-mode=RBAC",
		"--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile, "--service-account-issuer="+c.url,
		"--service-cluster-ip-range=192.0.2.0/24")
	apiserver.Env = []string{}
	c.server = startServer(t, apiserver)

	certificateFile := filepath.Join(dir, "apiserver.crt")
	c.await(t, func() error {
		certificate, err := os.ReadFile(certificateFile)
		if err != nil {
			return err
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(certificate)
		c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, Timeout: timeout}
		_, err = c.call(http.MethodGet, "/readyz", "")
		return err
	})
	c.kubeconfig = tempFile(t, fmt.Sprintf(`
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`, c.url, certificateFile, c.token))
	return c
}

func (c *cluster) call(method, path, body string) (string, error) {
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/yaml")
	return send(c.client, request)
}

func collectionOf(item object) string {
	path := "/apis/" + item.APIVersion
	if item.APIVersion == "v1" {
		path = "/api/v1"
	}
	if item.Metadata.Namespace != "" {
		path += "/namespaces/" + item.Metadata.Namespace
	}
	return path + "/" + strings.NewReplacer("policys", "policies", "sss", "sses").Replace(strings.ToLower(item.Kind)+"s")
}

func (c *cluster) create(t *testing.T, text string) {
	t.Helper()
	for _, item := range parseManifest(t, text) {
		_, err := c.call(http.MethodPost, collectionOf(item)+"?fieldValidation=Strict", item.text)
		rig.Must(t, err)
	}
}

// admit passes an object through validation and admission without storing it. Unknown fields fail.
func (c *cluster) admit(item object) error {
	_, err := c.call(http.MethodPost, collectionOf(item)+"?fieldValidation=Strict&dryRun=All", item.text)
	return err
}
