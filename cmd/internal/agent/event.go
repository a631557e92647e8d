package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/apis"
)

// A Pod is the one that the agent runs in.
type Pod struct{ Namespace, Name, UID, Node, Component string }

// EventReporter returns what publishes reports as Events on the pod, in the form that KubeBlocks' sidecar gives them.
func EventReporter(config *rest.Config, pod Pod) (func(context.Context, Report) error, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	url := config.Host + "/api/v1/namespaces/" + pod.Namespace + "/events"
	return func(ctx context.Context, report Report) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		body, err := pod.event(report)
		if err != nil {
			return err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(io.LimitReader(response.Body, maxOutput))
		if response.StatusCode != http.StatusCreated {
			return fmt.Errorf("the API server answered %s: %s", response.Status, answer)
		}
		return err
	}, nil
}

func (p Pod) event(report Report) ([]byte, error) {
	result := struct {
		Instance string `json:"instance"`
		Probe    string `json:"probe"`
		Code     int    `json:"code"`
		Output   []byte `json:"output,omitempty"`
		Message  string `json:"message,omitempty"`
	}{Instance: p.Component, Probe: report.Action, Output: []byte(report.Output), Message: report.Note}
	if report.Failure != "" {
		result.Code, result.Message = -1, report.Failure
	}
	message, err := json.Marshal(result)
	// The API server refuses a longer message, and JSON's escapes can make one.
	for err == nil && len(message) > 1024 && result.Message != "" {
		result.Message = result.Message[:len(result.Message)*3/4]
		message, err = json.Marshal(result)
	}
	if err != nil {
		return nil, err
	}
	reason := apis.ReasonAgentReport
	if report.Action == roleProbe {
		reason = apis.ReasonRoleProbe
	}
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: fmt.Sprintf("%s.%x", p.Name, report.Time.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: types.UID(p.UID),
			FieldPath: "spec.containers{" + apis.AgentContainer + "}",
		},
		Type: corev1.EventTypeNormal, Reason: reason, Action: report.Action, Message: string(message),
		EventTime: metav1.NewMicroTime(report.Time), Source: corev1.EventSource{Component: apis.AgentContainer, Host: p.Node},
		ReportingController: apis.AgentContainer, ReportingInstance: p.Name,
	}
	if report.Key != nil {
		report.Key.Sign(event, report.Number)
	}
	return json.Marshal(event)
}
