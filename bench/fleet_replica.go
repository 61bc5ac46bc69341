package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/topicferry/topicferry/bench/internal/child"
	"github.com/topicferry/topicferry/bridge/health"
	"github.com/topicferry/topicferry/internal/observe/monitor/report"
)

// statusPoll is slow because each status of 2,000 routes takes CPU from the replicas.
const statusPoll = 250 * time.Millisecond

// replica is one topicferry run of a fleet. It is killed when the fleet is taken down.
type replica struct {
	*child.Process
	url, logPath string
	// partitions is how many it read at its last status, and slowestStatus the longest that one took.
	partitions    int
	slowestStatus time.Duration
}

func (f *fleet) startReplicas(ctx context.Context, count int) (replicas []*replica, err error) {
	for range count {
		probe, err := net.Listen("tcp", "127.0.0.1:0") // only to find a free port
		if err != nil {
			return nil, err
		}
		address, prefix := probe.Addr().String(), f.newFilePrefix("replica")
		own := fmt.Appendf(nil, "http: {listen: '%s', pprof: %t}\n", address, f.suite.profileDir != "")
		if err := errors.Join(probe.Close(), os.WriteFile(prefix+".yaml", own, 0o600)); err != nil {
			return nil, err
		}
		r := &replica{url: "http://" + address, logPath: prefix + ".log"}
		r.Process, err = child.Start(ctx, r.logPath, f.bridgeAddr, f.suite.binary, append([]string{"run", "--config", prefix + ".yaml"}, f.configFlags()...)...)
		if err != nil {
			return nil, err
		}
		replicas = append(replicas, r)
	}
	return replicas, nil
}

// awaitRunning waits until every record is in Pub/Sub, every route runs on every replica, and they have shared out all partitions.
func (f *fleet) awaitRunning(ctx context.Context, replicas []*replica) error {
	err := f.awaitPublished(ctx)
	for deadline := time.Now().Add(f.suite.patience); err == nil; {
		lacking := f.checkRunning(ctx, replicas)
		if lacking == nil {
			return nil
		}
		err = pause(ctx, statusPoll)
		if time.Now().After(deadline) {
			err = lacking
		}
	}
	return fmt.Errorf("%w\nthe first replica's log ends:\n%s", err, replicas[0].LogTail(8))
}

func (f *fleet) checkRunning(ctx context.Context, replicas []*replica) error {
	total := 0
	for _, r := range replicas {
		body, took, err := r.get(ctx, report.Path)
		r.slowestStatus = max(r.slowestStatus, took)
		var status struct {
			Routes []struct {
				Name       string
				State      health.State
				Partitions int
			}
		}
		if err := errors.Join(err, json.Unmarshal(body, &status)); err != nil {
			return err
		}
		r.partitions = 0
		for _, route := range status.Routes {
			if route.State != health.Running {
				return fmt.Errorf("route %s is %s", route.Name, route.State)
			}
			r.partitions += route.Partitions
		}
		total += r.partitions
	}
	if total != f.partitionCount() {
		return fmt.Errorf("the replicas read %d of %d partitions", total, f.partitionCount())
	}
	return nil
}

func (r *replica) get(ctx context.Context, path string) (body []byte, took time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url+path, nil)
	if err != nil {
		return nil, 0, err
	}
	began := time.Now()
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, 0, fmt.Errorf("%s answers %s", path, response.Status)
	}
	body, err = io.ReadAll(response.Body)
	return body, time.Since(began), err
}

// logged counts the lines of the replica's log, and those among them that are warnings or errors.
func (r *replica) logged() (lines, warnings int, err error) {
	log, err := os.ReadFile(r.logPath)
	lines = bytes.Count(log, []byte("\n"))
	return lines, lines - bytes.Count(log, []byte(`"severity":"INFO"`)), err
}

// eachReplica does the same to all replicas at once.
func eachReplica[T any](replicas []*replica, do func(*replica) (T, error)) ([]T, error) {
	results, errs := make([]T, len(replicas)), make([]error, len(replicas))
	var doing sync.WaitGroup
	for i, r := range replicas {
		doing.Go(func() { results[i], errs[i] = do(r) })
	}
	doing.Wait()
	return results, errors.Join(errs...)
}

// stopReplicas returns the highest peak RSS among them, in MiB.
func (f *fleet) stopReplicas(replicas []*replica) (float64, error) {
	peaks, err := eachReplica(replicas, func(r *replica) (float64, error) {
		usage, err := r.Stop(f.suite.patience)
		return float64(usage.PeakRSS) / mebibyte, err
	})
	return slices.Max(peaks), err
}

// profileDuring saves a replica's NAME.cpu.pprof and NAME.heap.pprof under --profile, from the moment that it listens.
func (f *fleet) profileDuring(ctx context.Context, r *replica, name string, phase func() error) error {
	if f.suite.profileDir == "" {
		return phase()
	}
	if err := os.MkdirAll(f.suite.profileDir, 0o755); err != nil {
		return err
	}
	url, path := r.url+"/debug/pprof/", filepath.Join(f.suite.profileDir, name)
	cpu := make(chan error, 1)
	go func() {
		for r.Running() == nil && pause(ctx, slowPoll) == nil {
			if _, _, err := r.get(ctx, "/healthz"); err == nil {
				break
			}
		}
		length := time.Duration(f.suite.profileSeconds) * time.Second
		cpu <- download(ctx, fmt.Sprintf("%sprofile?seconds=%.0f", url, length.Seconds()), path+".cpu.pprof", length+f.suite.patience)
	}()
	return errors.Join(phase(), <-cpu, download(ctx, url+"heap", path+".heap.pprof", f.suite.patience))
}
