/* A plain PETSc program, which knows nothing of Precondor: convection and diffusion on a line, with a known answer. */
#include <petscksp.h>

int main(int argc, char **argv) {
  const PetscInt n = 2000;
  PetscInt first, end;
  PetscReal error;
  Mat A;
  Vec x, b, answer;
  KSP ksp;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, n, n, 3, NULL, 1, NULL, &A));
  PetscCall(MatCreateVecs(A, &x, &b));
  PetscCall(VecDuplicate(x, &answer));
  PetscCall(MatGetOwnershipRange(A, &first, &end));
  for (PetscInt i = first; i < end; i++) {
    const PetscInt columns[] = {i - 1, i, i + 1 < n ? i + 1 : -1}; /* PETSc skips a negative column */
    const PetscScalar row[] = {-1.01, 2.0, -0.99};
    PetscCall(MatSetValues(A, 1, &i, 3, columns, row, INSERT_VALUES));
    PetscCall(VecSetValue(answer, i, PetscSinReal(0.01 * i), INSERT_VALUES));
  }
  PetscCall(MatAssemblyBegin(A, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(A, MAT_FINAL_ASSEMBLY));
  PetscCall(VecAssemblyBegin(answer));
  PetscCall(VecAssemblyEnd(answer));
  PetscCall(MatMult(A, answer, b));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, A, A));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));

  PetscCall(VecAXPY(x, -1.0, answer));
  PetscCall(VecNorm(x, NORM_INFINITY, &error));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "error %.1e\n", (double)error));
  PetscCall(KSPDestroy(&ksp));
  PetscCall(MatDestroy(&A));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(VecDestroy(&answer));
  return PetscFinalize();
}
