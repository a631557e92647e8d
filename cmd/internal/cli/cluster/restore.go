package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/plan/control"
)

// The variables through which the restore jobs of key-value databases take --restore-key and --restore-key-ignore-errors.
const (
	envRestoreKeys     = "DP_RESTORE_KEY_PATTERNS"
	envIgnoreKeyErrors = "DP_RESTORE_KEY_IGNORE_ERRORS"
)

type restoreFlags struct {
	opsv1.Restore
	keys            string
	ignoreKeyErrors bool
}

func restoreCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var f restoreFlags
	cmd := &cobra.Command{
		Use:   "restore NEW-CLUSTER",
		Short: "Make a new cluster from a backup",
		Example: `  opslog cluster restore orders-copy --backup orders-before-upgrade --wait

  opslog cluster restore orders-copy --backup orders-binlog --restore-to-time "2027-03-06 01:55 UTC"`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.BackupName, "backup", "", "the Backup to restore")
	flags.StringVar(&f.BackupNamespace, "backup-namespace", "", "the Backup's namespace (default the new cluster's)")
	flags.StringVar(&f.RestorePointInTime, "restore-to-time", "", "with a continuous backup, the time to restore to, as for --at")
	flags.StringVar(&f.VolumeRestorePolicy, "volume-restore-policy", "Parallel", "Parallel or Serial: how the volumes are filled")
	flags.BoolVar(&f.DeferPostReadyUntilClusterRunning, "restore-after-cluster-running", false,
		"run the postReady phase once the cluster is Running, and not once its component is")
	flags.StringVar(&f.keys, "restore-key", "", "in a key-value database, the patterns of the keys to restore, with commas between them")
	flags.BoolVar(&f.ignoreKeyErrors, "restore-key-ignore-errors", false, "go on past a key that cannot be restored")
	return verb{
		opsType: opsv1.TypeRestore, body: f.body, unjudged: true, components: componentsAbsent, neverAsks: true,
		makesCluster: true, oneCluster: "it makes one new Cluster",
	}.attach(cmd, kube)
}

func (f *restoreFlags) body(r *request) (any, error) {
	asked := f.Restore
	switch {
	case asked.BackupName == "":
		return nil, errors.New("restore needs --backup")
	case asked.VolumeRestorePolicy != "Parallel" && asked.VolumeRestorePolicy != "Serial":
		return nil, fmt.Errorf("--volume-restore-policy %q is not Parallel or Serial", asked.VolumeRestorePolicy)
	}
	// An unset shell variable must not restore another time than was meant.
	if r.cmd.Flags().Changed("restore-to-time") {
		at, err := restoreTime(asked.RestorePointInTime)
		if err != nil {
			return nil, fmt.Errorf("--restore-to-time: %w", err)
		}
		asked.RestorePointInTime = at.UTC().Format(time.RFC3339)
	}
	if f.keys != "" {
		asked.Env = append(asked.Env, corev1.EnvVar{Name: envRestoreKeys, Value: f.keys})
	}
	if f.ignoreKeyErrors {
		asked.Env = append(asked.Env, corev1.EnvVar{Name: envIgnoreKeyErrors, Value: "true"})
	}
	return asked, r.conn.in(cmp.Or(asked.BackupNamespace, r.conn.namespace)).checkBackupExists(r.cmd.Context(), asked.BackupName)
}

// restoreTime also takes a time as kbcli prints one.
func restoreTime(text string) (time.Time, error) {
	const kbcliTime = "Jan 02,2006 15:04:05 UTC-0700"
	if at, err := time.Parse(kbcliTime, text); err == nil {
		return at, nil
	}
	return control.ParseTime(text, time.Local)
}

// checkBackupExists leaves it to the engine if the user may not look.
func (c *connection) checkBackupExists(ctx context.Context, name string) error {
	if err := c.get(ctx, record.KindBackup, name, kubeapi.Object(record.KindBackup)); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// vacancy is the snapshot of a Cluster that is yet to be made. It has only its name.
func (c *connection) vacancy(ctx context.Context, name string) (*dryrun.Snapshot, error) {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return nil, fmt.Errorf("%q cannot name a cluster: %s", name, problems[0])
	}
	cluster := kubeapi.Object(record.KindCluster)
	switch err := c.get(ctx, record.KindCluster, name, cluster.DeepCopy()); {
	case err == nil:
		return nil, fmt.Errorf("cluster %q exists already, and a restore makes a new one", name)
	case !apierrors.IsNotFound(err):
		return nil, err
	}
	cluster.SetNamespace(c.namespace)
	cluster.SetName(name)
	recorded, err := converter().Object(cluster)
	if err != nil {
		return nil, err
	}
	return dryrun.NewSnapshot(recorded, nil, nil)
}
