// Only compiled. With WINDOWS_H_FIRST, all of tenter must get by that header's macros; without, it must leak none.
// Either way, what os/windows/api.hpp declares by itself must agree with the system's headers.
#ifdef WINDOWS_H_FIRST
// Microsoft's standard library copes with the macros `min` and `max`, while GCC's only asks for NOMINMAX.
#include <bits/stdc++.h>
#undef NOMINMAX
#include <windows.h>
#define small char  // as Microsoft's <rpcndr.h> does
#include <tenter/compiled.hpp>
#else
#include <tenter/core/log.hpp>
#include <tenter/os/file.hpp>
#include <tenter/os/machine.hpp>
#include <tenter/os/signals.hpp>
#if defined(WINAPI) || defined(ERROR) || defined(near) || defined(CreateFile)
#error "tenter includes a header of the Windows SDK"
#endif
#include <windows.h>
#endif

#include <psapi.h>

#include <cstddef>

namespace tenter::detail::win32 {

// MinGW's headers lack FileRenameInfoEx and ERROR_DISK_QUOTA_EXCEEDED.
static_assert(generic_read == GENERIC_READ && generic_write == GENERIC_WRITE && synchronize == SYNCHRONIZE &&
              delete_access == DELETE);
static_assert(file_share_read == FILE_SHARE_READ && file_share_write == FILE_SHARE_WRITE &&
              file_share_delete == FILE_SHARE_DELETE);
static_assert(create_new == CREATE_NEW && create_always == CREATE_ALWAYS && open_existing == OPEN_EXISTING &&
              open_always == OPEN_ALWAYS);
static_assert(file_attribute_readonly == FILE_ATTRIBUTE_READONLY &&
              file_attribute_directory == FILE_ATTRIBUTE_DIRECTORY &&
              invalid_file_attributes == INVALID_FILE_ATTRIBUTES);
static_assert(file_flag_backup_semantics == FILE_FLAG_BACKUP_SEMANTICS &&
              file_flag_open_reparse_point == FILE_FLAG_OPEN_REPARSE_POINT);
static_assert(movefile_replace_existing == MOVEFILE_REPLACE_EXISTING &&
              movefile_write_through == MOVEFILE_WRITE_THROUGH);
static_assert(file_end_of_file_info == FileEndOfFileInfo);
static_assert(file_rename_flag_replace_if_exists == FILE_RENAME_FLAG_REPLACE_IF_EXISTS &&
              file_rename_flag_posix_semantics == FILE_RENAME_FLAG_POSIX_SEMANTICS);
static_assert(lockfile_fail_immediately == LOCKFILE_FAIL_IMMEDIATELY &&
              lockfile_exclusive_lock == LOCKFILE_EXCLUSIVE_LOCK);
static_assert(enable_processed_output == ENABLE_PROCESSED_OUTPUT &&
              enable_virtual_terminal_processing == ENABLE_VIRTUAL_TERMINAL_PROCESSING);
static_assert(ctrl_c_event == CTRL_C_EVENT && ctrl_break_event == CTRL_BREAK_EVENT &&
              ctrl_logoff_event == CTRL_LOGOFF_EVENT);
static_assert(wait_timeout == WAIT_TIMEOUT && cp_utf8 == CP_UTF8 && status_control_c_exit == STATUS_CONTROL_C_EXIT);
static_assert(error_invalid_function == ERROR_INVALID_FUNCTION && error_file_not_found == ERROR_FILE_NOT_FOUND &&
              error_path_not_found == ERROR_PATH_NOT_FOUND && error_access_denied == ERROR_ACCESS_DENIED &&
              error_invalid_drive == ERROR_INVALID_DRIVE && error_no_more_files == ERROR_NO_MORE_FILES &&
              error_write_protect == ERROR_WRITE_PROTECT && error_sharing_violation == ERROR_SHARING_VIOLATION &&
              error_lock_violation == ERROR_LOCK_VIOLATION && error_handle_eof == ERROR_HANDLE_EOF &&
              error_handle_disk_full == ERROR_HANDLE_DISK_FULL && error_not_supported == ERROR_NOT_SUPPORTED &&
              error_file_exists == ERROR_FILE_EXISTS && error_invalid_parameter == ERROR_INVALID_PARAMETER &&
              error_disk_full == ERROR_DISK_FULL && error_invalid_name == ERROR_INVALID_NAME &&
              error_dir_not_empty == ERROR_DIR_NOT_EMPTY && error_already_exists == ERROR_ALREADY_EXISTS &&
              error_filename_exced_range == ERROR_FILENAME_EXCED_RANGE &&
              error_file_too_large == ERROR_FILE_TOO_LARGE && error_directory == ERROR_DIRECTORY &&
              error_user_mapped_file == ERROR_USER_MAPPED_FILE);

static_assert(sizeof(Overlapped) == sizeof(OVERLAPPED) && offsetof(Overlapped, offset) == offsetof(OVERLAPPED, Offset));
static_assert(sizeof(ByHandleFileInformation) == sizeof(BY_HANDLE_FILE_INFORMATION) &&
              offsetof(ByHandleFileInformation, size_high) == offsetof(BY_HANDLE_FILE_INFORMATION, nFileSizeHigh));
static_assert(sizeof(FindData) == sizeof(WIN32_FIND_DATAW) &&
              offsetof(FindData, name) == offsetof(WIN32_FIND_DATAW, cFileName));
static_assert(sizeof(FileRenameInfo) == sizeof(FILE_RENAME_INFO) &&
              offsetof(FileRenameInfo, name) == offsetof(FILE_RENAME_INFO, FileName));
static_assert(sizeof(ConsoleScreenBufferInfo) == sizeof(CONSOLE_SCREEN_BUFFER_INFO) &&
              offsetof(ConsoleScreenBufferInfo, left) == offsetof(CONSOLE_SCREEN_BUFFER_INFO, srWindow));
static_assert(sizeof(MemoryStatus) == sizeof(MEMORYSTATUSEX) &&
              offsetof(MemoryStatus, commit_limit) == offsetof(MEMORYSTATUSEX, ullTotalPageFile));
static_assert(sizeof(ProcessMemoryCounters) == sizeof(PROCESS_MEMORY_COUNTERS) &&
              offsetof(ProcessMemoryCounters, working_set) == offsetof(PROCESS_MEMORY_COUNTERS, WorkingSetSize));

}  // namespace tenter::detail::win32
