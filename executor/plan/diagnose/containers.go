package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

var (
	pullFailures = []string{
		"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable",
	}
	needsLogin = regexp.MustCompile(`(?i)access denied|unauthorized|authorization failed|403 Forbidden|no basic auth`)
	startingUp = []string{"", "ContainerCreating", "PodInitializing"}
)

// Failing returns the wait of a pod whose containers cannot be pulled, cannot start or crash, or that has ended.
func Failing(pod *record.Object) (record.Wait, bool) {
	since := latest(pod.Created, pod.Pod.ReadyChanged)
	if pod.Pod.Ready && !layout.Ended(pod) {
		return record.Wait{}, false
	}
	// A kubelet that ends a pod says why, and the exits of its containers only follow from that.
	if layout.Ended(pod) && pod.Pod.Status != nil {
		return wait.PodEnded.On(pod, since, whyEnded(pod)), true
	}
	for _, c := range pod.Pod.Containers {
		waiting := cmp.Or(c.Waiting, &record.Notice{})
		switch {
		case slices.Contains(pullFailures, waiting.Reason):
			facts := wait.Facts{"container": c.Name, "image": c.Image, "notice": quote(waiting), wait.FactRoot: "Image/" + c.Image}
			if needsLogin.MatchString(waiting.Message) {
				facts["account"] = pod.Pod.ServiceAccount
			}
			return wait.ImagePull.On(pod, since, facts), true
		case c.Crash == nil && !slices.Contains(startingUp, waiting.Reason) && waiting.Reason != "CrashLoopBackOff":
			return wait.CannotStart.On(pod, since, cannotStart(c)), true
		case layout.Ended(pod) && c.Crash != nil && c.Crash.Reason == "ContainerStatusUnknown":
			// The kubelet says that of each container of a pod that it has evicted, and counts a restart.
		case crashes(c, since) || !slices.Contains(startingUp, waiting.Reason):
			facts := lastExit(c)
			if !slices.Contains(startingUp, waiting.Reason) {
				facts["notice"] = quote(waiting)
			}
			return wait.Crashes.On(pod, since, facts), true
		}
	}
	if layout.Ended(pod) {
		return wait.PodEnded.On(pod, since, whyEnded(pod)), true
	}
	return record.Wait{}, false
}

// crashes reports whether a container that is between two back-offs is in a loop. A single restart is none,
// nor is the end of a long run, nor an exit from before the pod went down, nor one that SIGTERM asked for.
func crashes(c record.Container, down time.Time) bool {
	if c.Crash == nil || c.Restarts <= 1 || c.ExitCode == layout.ExitTerminated || !layout.ShortLived(c) {
		return false
	}
	return c.Crash.Since.IsZero() || !c.Crash.Since.Before(down.Add(-time.Minute))
}

var missingKey = regexp.MustCompile(`couldn't find key (\S+) in (Secret|ConfigMap) [^/\s]+/(\S+)`)

func cannotStart(c record.Container) wait.Facts {
	facts := wait.Facts{"container": c.Name, "notice": steady(quote(c.Waiting))}
	if source, missing := notFound(c.Waiting.Message); missing {
		facts[wait.FactRoot] = source.String()
	} else if found := missingKey.FindStringSubmatch(c.Waiting.Message); found != nil {
		facts["key"], facts[wait.FactRoot] = found[1], found[2]+"/"+found[3]
	}
	return facts
}

// UpdateFailed returns the wait for a pod that has failed its trial, and has to stay well for a time.
func UpdateFailed(v *view.View, its *layout.InstanceSet, pod *record.Object, trial record.Trial, well time.Duration) record.Wait {
	facts, ended := wait.Facts{}, time.Time{}
	for _, c := range pod.Pod.Containers {
		switch {
		case c.Init || trial.Setback != record.SetbackRestarted:
		case c.LastRun != nil && !c.LastRun.Ended.Before(ended):
			facts, ended = lastRun(c), c.LastRun.Ended
		case c.LastRun == nil && c.Crash != nil:
			facts = lastExit(c)
		}
	}
	if ending := Ending(v, pod); layout.Ended(pod) && ending != "" {
		clear(facts)
		AddEnding(facts, "notice", ending)
	}
	facts["setback"], facts["time"] = string(trial.Setback), well.String()
	w := explainExit(v, its, pod, wait.UpdateFailed.On(pod, trial.Failed, facts))
	// A probe fails some times before the kubelet acts on it.
	if e := lastEvent(v, pod, "Unhealthy"); e != nil && !Explained(w) && seenSince(e.Event, trial.Failed.Add(-time.Minute)) {
		AddWarning(&w, e)
	}
	return w
}

func lastRun(c record.Container) wait.Facts {
	return wait.Facts{"container": c.Name, "code": fmt.Sprint(c.LastRun.ExitCode), "exit": c.LastRun.Reason}
}

func lastExit(c record.Container) wait.Facts {
	if c.Crash == nil {
		return wait.Facts{"container": c.Name}
	}
	exit := quote(c.Crash)
	// Its last words are only where its log stopped.
	if c.Crash.Reason == oomKilled {
		exit = oomKilled
	}
	return wait.Facts{"container": c.Name, "code": fmt.Sprint(c.ExitCode), "exit": exit}
}

const (
	oomKilled  = "OOMKilled"
	exitKilled = 128 + 9
)

// explainExit adds to a wait that names a container why that exited, where its code does not say.
func explainExit(v *view.View, its *layout.InstanceSet, pod *record.Object, w record.Wait) record.Wait {
	i := slices.IndexFunc(pod.Pod.Containers, func(c record.Container) bool { return c.Name == w.Facts["container"] })
	if i < 0 || wait.ImagePull.Is(w) || wait.CannotStart.Is(w) {
		return w
	}
	c := pod.Pod.Containers[i]
	run, crash := ptr.Deref(c.LastRun, record.Run{}), ptr.Deref(c.Crash, record.Notice{})
	if run.Reason == oomKilled || crash.Reason == oomKilled {
		maps.Copy(w.Facts, memoryFacts(v, its, pod, c))
	} else if line := deniedFile.FindString(crash.Message); line != "" && crash.Reason == "Error" {
		// That line stands for all of its last words, which change with each run.
		w.Facts["exit"], w.Facts["denied"] = crash.Reason, strings.TrimSpace(timeInLine.ReplaceAllString(line, ""))
	} else if e := fatalProbe(v, pod, c); e != nil {
		w.Facts["probe"], w.Evidence = steady(e.Event.Message), append(w.Evidence, e.Seq)
	}
	return w
}

// Explained reports whether a pod's wait names a cause that has a remedy of its own.
func Explained(w record.Wait) bool {
	return w.Facts["exit"] == oomKilled || w.Facts["limit"]+w.Facts["probe"]+w.Facts["denied"] != ""
}

var (
	// deniedFile matches a line that has a path and says EACCES or EPERM. A database also denies permission to its own users.
	deniedFile = regexp.MustCompile(`(?im)^.*(/.*` + denial + `|` + denial + `.*/).*$`)
	timeInLine = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ][\d:.]+Z?`)
)

const denial = `(permission denied|operation not permitted)`

// probeMemory is for how long a probe's Event may explain an exit. A kubelet holds back Events that it repeats often.
const probeMemory = 15 * time.Minute

// fatalProbe returns the Event of a liveness or startup probe for which the kubelet has stopped a container, or nil.
func fatalProbe(v *view.View, pod *record.Object, c record.Container) *record.Object {
	if c.LastRun == nil {
		return nil
	}
	// Any other code may be the container's own answer to SIGTERM, but is more often a crash, after which every probe fails.
	stopped := slices.Contains([]int32{0, exitKilled, layout.ExitTerminated}, c.LastRun.ExitCode)
	var startup *record.Object
	for _, e := range v.Events(pod) {
		// A startup probe fails in any start, also in the one after an exit that had another cause.
		failedBefore := !e.Event.First.After(c.LastRun.Ended.Add(watchLag)) && seenSince(e.Event, c.LastRun.Ended.Add(-probeMemory))
		failedAtExit := e.Event.Last.Sub(c.LastRun.Ended).Abs() <= watchLag
		switch topic := e.Event.Topic(); {
		case !failedBefore:
		case topic == record.TopicLiveness && (stopped || failedAtExit):
			return e
		case topic == record.TopicStartup && stopped && layout.ShortLived(c):
			startup = e
		}
	}
	return startup
}
