//go:build go1.26

// Package cluster gives a test its own namespace, on the API server that pytest has started.
package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"truready.dev/truready/internal/testkit"
)

// LeaseName is the name of each namespace's Lease.
const LeaseName = "lock"

// A Space is a namespace with one user, who may do nothing at first.
type Space struct {
	Name  string
	User  *rest.Config
	admin *kubernetes.Clientset
	t     *testing.T
}

// New makes the test a parallel one, or skips it if there is no API server.
func New(t *testing.T) *Space {
	path := os.Getenv("TRUREADY_TEST_KUBECONFIG")
	if path == "" {
		t.Skip("this needs an API server: run pytest tests/apiserver/test_go_package.py")
	}
	t.Parallel()
	config, err := clientcmd.BuildConfigFromFlags("", path)
	testkit.Must(t, err)
	config.QPS = -1
	admin := kubernetes.NewForConfigOrDie(config)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "go-"}}
	namespace, err = admin.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
	testkit.Must(t, err)
	user := rest.CopyConfig(config)
	user.Impersonate.UserName = namespace.Name
	return &Space{namespace.Name, user, admin, t}
}

// Grant gives the user these verbs, and waits until they work.
func (s *Space) Grant(group, resource string, verbs ...string) {
	ctx, rbac, meta := s.t.Context(), s.admin.RbacV1(), metav1.ObjectMeta{Name: resource}
	rules := []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}}
	_, err := rbac.Roles(s.Name).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	testkit.Must(s.t, err)
	_, err = rbac.RoleBindings(s.Name).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: resource},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: s.Name}},
	}, metav1.CreateOptions{})
	testkit.Must(s.t, err)
	review := &authorizationv1.SubjectAccessReview{}
	review.Spec.User = s.Name
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Namespace: s.Name, Group: group, Resource: resource, Verb: verbs[0],
	}
	testkit.Eventually(s.t, func() error {
		answer, err := s.admin.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err == nil && !answer.Status.Allowed {
			err = fmt.Errorf("%s is not granted yet", resource)
		}
		return err
	})
}

// Lease reads the Lease.
func (s *Space) Lease() *coordinationv1.Lease {
	lease, err := s.admin.CoordinationV1().Leases(s.Name).Get(s.t.Context(), LeaseName, metav1.GetOptions{})
	testkit.Must(s.t, err)
	return lease
}

// RequireHolder requires that the Lease has this holder now.
func (s *Space) RequireHolder(identity string) {
	s.t.Helper()
	if holder := ptr.Deref(s.Lease().Spec.HolderIdentity, ""); holder != identity {
		s.t.Fatalf("the holder is %q, want %q", holder, identity)
	}
}

// AwaitRenewals waits until the Lease has been renewed twice more.
func (s *Space) AwaitRenewals() {
	for range 2 {
		before := s.Lease().Spec.RenewTime
		testkit.Eventually(s.t, func() error {
			if s.Lease().Spec.RenewTime.Equal(before) {
				return fmt.Errorf("not renewed since %v", before)
			}
			return nil
		})
	}
}

// Hold writes "next" or "barred" as a sidecar does. For nobody, it removes that.
func (s *Space) Hold(key, who string) {
	var hold any
	if who != "" {
		hold = who + " cooperative 600 " + time.Now().UTC().Format(time.RFC3339)
	}
	annotations := map[string]any{"truready.dev/format": "1", "truready.dev/" + key: hold}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}})
	leases := s.admin.CoordinationV1().Leases(s.Name)
	_, err := leases.Patch(s.t.Context(), LeaseName, types.MergePatchType, patch, metav1.PatchOptions{})
	testkit.Must(s.t, err)
}
