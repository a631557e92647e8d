// Package source holds the flags that every reading command shares, and opens
// what they name. A command always asks through the API's client, so an engine
// and a file give their answers by the same code.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
)

const (
	defaultServer  = "http://127.0.0.1:7070"
	defaultTimeout = 2 * time.Minute
	// ServerHelp describes a flag that names an engine or a hub.
	ServerHelp = "a URL, or kube://NAMESPACE/SERVICE (default $OPSLOG_SERVER, " + defaultServer + ", or the one that Helm installed)"
	// readerAnnotation marks a command that has the shared flags.
	readerAnnotation = "opslog.io/reader"
)

// Flags are the shared flags of one command.
type Flags struct {
	// Output is the format asked for, in lower case once Open has run, or "" for text.
	Output string
	// From is the file or folder to read, or "-" for standard input.
	From string

	formats       []string
	server, now   string
	serverCA      string
	site          string
	allNamespaces bool
	// orCluster allows a read of Kubernetes in place of an engine, and noEngine asks for one.
	orCluster, noEngine bool
	// onlyHub and onlyEngine narrow the choice among installed releases.
	onlyHub, onlyEngine bool
	// aboutNamespace is the one that the command's input names.
	aboutNamespace string
	// throughKubeconfig says that Open has reached an installed release, and oneOfSeveral is its URL if there are others.
	throughKubeconfig bool
	oneOfSeveral      string
	kube              *genericclioptions.ConfigFlags
}

// AddFlags gives cmd the shared flags. Its -o takes json, and any other formats listed.
func AddFlags(cmd *cobra.Command, otherFormats ...string) *Flags {
	f := &Flags{formats: append([]string{"json"}, otherFormats...), kube: genericclioptions.NewConfigFlags(true)}
	flags := cmd.Flags()
	f.kube.APIServer = nil   // --server is the engine here.
	f.kube.ClusterName = nil // And --cluster is a database.
	f.kube.AddFlags(flags)
	cmd.Annotations = labels.Merge(cmd.Annotations, labels.Set{readerAnnotation: "true"})
	HideRareFlags(cmd)
	flags.StringVar(&f.server, "server", "", "the engine: "+ServerHelp)
	flags.StringVar(&f.serverCA, "server-ca", "",
		"file of the authority of an https:// engine's certificate (default $OPSLOG_SERVER_CA); $OPSLOG_TOKEN is the login")
	flags.StringVar(&f.site, "site", "", "ask a hub about this site only (default all)")
	flags.StringVar(&f.From, "from", "",
		"read this file or folder (- for stdin), with no engine and no cluster: a dump, a kbcli report, a watch stream or a bundle")
	flags.StringVar(&f.now, "now", "", "measure ages against this time, such as 2026-01-31T09:30:00Z, or \"now\"")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "cover every namespace")
	flags.StringVarP(&f.Output, "output", "o", "", "output format: "+strings.Join(f.formats, ", "))
	return f
}

// HideRareFlags hides most of kubectl's flags. They work as in kubectl, and would bury the command's own.
func HideRareFlags(cmd *cobra.Command) {
	for _, name := range []string{"as", "as-group", "as-uid", "as-user-extra", "cache-dir", "certificate-authority", "client-certificate",
		"client-key", "disable-compression", "insecure-skip-tls-verify", "tls-server-name", "token", "user"} {
		_ = cmd.Flags().MarkHidden(name) // It fails only for a flag that cmd lacks.
	}
}

// Redefines reports whether a flag of cmd has only the name of one of kubectl's.
func Redefines(cmd *cobra.Command, flag string) bool {
	return cmd.Annotations[readerAnnotation] != "" && (flag == "server" || flag == "cluster")
}

// Source is where a command's answers come from.
type Source struct {
	*client.Client
	// Namespace is empty for all.
	Namespace string
	// Live says that more records may come.
	Live bool
	// Played says that the decisions were made just now, from what kubectl wrote or Kubernetes holds.
	Played bool
	// Direct says that Kubernetes itself was read, so no later command can show the same records.
	Direct bool
	// Scrub is set if Direct is. It knows the secret values of what was read.
	Scrub func(string) string
	// Caveat, if set, says why a history from this source is not exact.
	Caveat string
	// Dump says that it holds only the last version of each object.
	Dump bool
	// Bundle is set if one was read. It has been checked against its own keys.
	Bundle *replay.Bundle

	// guessed says that the user named no namespace, so another may be meant.
	guessed bool
	// notes are printed once the source is open.
	notes []string
	// leftOut holds the Clusters that would be misread.
	leftOut []dump.LeftOut
	stderr  io.Writer
}

// Check is for a command that may go on without Open. It returns --request-timeout, or 0.
func (f *Flags) Check() (time.Duration, error) {
	if f.Output = strings.ToLower(f.Output); f.Output != "" && !slices.Contains(f.formats, f.Output) {
		return 0, fmt.Errorf("-o takes %s, not %q", strings.Join(f.formats, " or "), f.Output)
	}
	timeout, err := clientcmd.ParseTimeout(*f.kube.Timeout)
	if err != nil {
		return 0, fmt.Errorf("--request-timeout: %w", err)
	}
	return timeout, nil
}

// Open checks the flags and opens the source that they name.
func (f *Flags) Open(cmd *cobra.Command) (*Source, error) {
	timeout, err := f.Check()
	if err != nil {
		return nil, err
	}
	var now time.Time
	if strings.EqualFold(f.now, "now") {
		now = time.Now()
	} else if f.now != "" {
		if now, err = explain.ParseTime(f.now); err != nil {
			return nil, fmt.Errorf("--now: %w", err)
		}
	}
	s, err := f.connect(cmd, timeout)
	if err != nil {
		return nil, err
	}
	s.Site, s.Now, s.stderr = f.site, now, cmd.ErrOrStderr()
	for _, note := range s.notes {
		s.Notef("%s", note)
	}
	var once sync.Once
	s.NotReady = func(reason string) {
		once.Do(func() { s.Notef("The engine is not ready, so this may be stale: %s", reason) })
	}
	s.Yielded = sync.OnceFunc(func() {
		s.Notef("The engine only observes, though asked to operate, because KubeBlocks' ops controller is on; its log says how it knows.")
	})
	switch {
	case f.allNamespaces:
		s.Namespace, s.guessed = "", false
	case *f.kube.Namespace != "":
		s.Namespace, s.guessed = *f.kube.Namespace, false
	}
	return s, nil
}

// connect chooses the source.
func (f *Flags) connect(cmd *cobra.Command, timeout time.Duration) (*Source, error) {
	switch fromFile := cmd.Flags().Changed("from"); {
	case fromFile && f.From == "":
		return nil, errors.New("--from needs a file, or - for standard input")
	case fromFile && f.server != "", fromFile && f.noEngine, f.server != "" && f.noEngine:
		return nil, errors.New("give only one source: --from, --server or --no-engine")
	case fromFile:
		return f.openFile(cmd)
	case f.noEngine:
		return f.readCluster(cmd.Context())
	}
	return f.openEngine(cmd.Context(), timeout)
}

// Notes returns what there is to know of the source before trusting its answers.
func (s *Source) Notes() []string {
	if s.Caveat == "" {
		return s.notes
	}
	return append(slices.Clone(s.notes), s.Caveat)
}

// Local returns a source that answers from views in this process. Unless -n is given, it covers every namespace.
func Local(options server.Options) *Source {
	return &Source{Client: client.InProcess(server.NewHandler(options))}
}

// Ask puts a question to the source's namespace. If the user named none and
// that one has nothing to say or is not theirs, it asks all, and the source stays so widened.
func Ask[T any](s *Source, empty func(T) bool, ask func(namespace string) (T, error)) (T, error) {
	answer, err := ask(s.Namespace)
	saysNothing := err == nil && empty != nil && empty(answer)
	if tryAll := saysNothing || client.IsNotFound(err) || client.IsForbidden(err); !tryAll || !s.guessed {
		return answer, err
	}
	wider, widerErr := ask("")
	// The user's only namespace may have no history yet.
	if saysNothing && client.IsForbidden(widerErr) {
		return answer, nil
	}
	if widerErr == nil && empty != nil && !empty(wider) {
		s.Notef("Nothing in namespace %s; this covers all namespaces.", s.Namespace)
	}
	s.Namespace, s.guessed = "", false
	return wider, widerErr
}

// Again returns the flag with which a suggested command reads the same source, after a space, or nothing.
func (f *Flags) Again() string {
	switch {
	case f.From != "":
		return " --from " + ShellWord(f.From)
	case f.throughKubeconfig:
		return f.sameUser() + flagIfSet("server", cmp.Or(f.server, f.oneOfSeveral))
	case f.server != "" && !strings.Contains(f.server, "@"):
		return flagIfSet("server", f.server) + flagIfSet("server-ca", f.serverCA)
	}
	return ""
}

// sameUser returns the flags that say who asks which Kubernetes cluster. It leaves out credentials, which are not to be printed.
func (f *Flags) sameUser() string {
	flags := flagIfSet("kubeconfig", *f.kube.KubeConfig) + flagIfSet("context", *f.kube.Context) + flagIfSet("user", *f.kube.AuthInfoName) +
		flagIfSet("as", *f.kube.Impersonate) + flagIfSet("as-uid", *f.kube.ImpersonateUID)
	for _, group := range *f.kube.ImpersonateGroup {
		flags += flagIfSet("as-group", group)
	}
	for _, extra := range *f.kube.ImpersonateUserExtra {
		flags += flagIfSet("as-user-extra", extra)
	}
	return flags
}

func flagIfSet(name, value string) string {
	if value == "" {
		return ""
	}
	return " --" + name + " " + ShellWord(value)
}

var plainWord = regexp.MustCompile(`^[\w./:=+,@-]+$`)

// ShellWord quotes text for a command that is to be pasted.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Notef prints one line on stderr, which keeps stdout for the answer.
func (s *Source) Notef(format string, args ...any) { console.Linef(s.stderr, format, args...) }

// Beside gives a command that has kubectl's flags, where --server is the API server, a way to ask an engine too.
func Beside(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) *Flags {
	f := &Flags{kube: kube, onlyEngine: true}
	cmd.Flags().StringVar(&f.server, "engine", "", "the engine that --plan asks: "+ServerHelp)
	f.OrCluster(cmd)
	return f
}

// Kube returns the flags by which a reading command can reach Kubernetes too.
func (f *Flags) Kube() *genericclioptions.ConfigFlags { return f.kube }

// OnlyHub makes a command look for a hub, where a cluster has an engine too.
func (f *Flags) OnlyHub() { f.onlyHub = true }

// AboutNamespace makes a command look for the engine of the namespace that its input names, unless -n is given.
func (f *Flags) AboutNamespace(namespace string) { f.aboutNamespace = namespace }

// AllNamespaces is -A, if set, for a command whose input or own flags ask for that.
func (f *Flags) AllNamespaces(all bool) { f.allNamespaces = f.allNamespaces || all }
